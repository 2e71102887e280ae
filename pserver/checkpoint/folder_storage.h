#pragma once

#include <future>
#include <set>
#include <stop_token>

#include "flotilla/pserver/checkpoint/folder_lease.h"
#include "flotilla/pserver/checkpoint/options.h"
#include "flotilla/pserver/checkpoint/storage.h"

namespace flotilla {

// Keeps a partition's checkpoints in a folder that all partitions share.
class FolderStorage final : public CheckpointStorage {
 public:
  FolderStorage(CheckpointOptions options, Partition partition);
  FolderStorage(const FolderStorage&) = delete;
  FolderStorage& operator=(const FolderStorage&) = delete;

  // Gives a checkpoint that is being written a moment to finish, and then gives it up.
  ~FolderStorage() override;

  proto::Candidates claim(const proto::ClaimFolder& request) override;
  std::optional<CheckpointDamage> load(const proto::LoadCheckpoint& request) override;
  bool is_restored() const override;
  const std::vector<SavedPosition>& restored_positions() const override { return positions_; }

  void begin(proto::WritePart& order) override;
  void start_writing(const proto::WritePart& order) override;
  std::optional<proto::CheckpointPart> written_part(Wait wait) override;
  void start_commit(std::vector<proto::CheckpointPart> other_parts,
                    std::vector<SavedPosition> positions) override;
  std::optional<std::string> finish_commit(Wait wait) override;

  proto::StorageState state() const override;
  void restore(const proto::StorageState& state) override;
  void become_primary(int64_t view) override;

  // Does this partition's work on a JointFile.
  void save_tables(const proto::SaveTables& request) const;

  // Throws if a newer run has claimed the folder.
  void expect_lease_is_current() const;

 private:
  struct Committed {
    std::string note;
    Chain chain_to_extend;
  };

  template <typename Action>
  auto explaining_errors(Action action) const;
  const FolderLease& lease() const;
  void load_chain(int64_t number, int64_t& link_number);
  Chain chain_to_extend(Chain chain) const;
  std::filesystem::path version_path(int64_t number) const;
  void stop_background_work();
  Committed commit(int64_t number, CheckpointManifest manifest) const;
  void remove_old_checkpoints(int64_t newest) const;

  CheckpointOptions options_;
  Partition partition_;
  std::optional<FolderLease> lease_;
  proto::Candidates candidates_;
  std::string inputs_;
  // For each checkpoint that was tried, what is wrong with it. They are tried from the highest
  // number down, and 0 stands for an empty folder.
  std::map<int64_t, std::optional<CheckpointDamage>> damage_by_number_;
  std::vector<SavedPosition> positions_;
  // The checkpoints that this run may not resume. They go once it has committed one of its own.
  std::set<int64_t> superseded_;
  int64_t last_version_ = 0;  // The highest that was published before this run.

  // The chain that the next checkpoint is to extend. If it is empty, that one is whole.
  Chain next_earlier_;
  int64_t chain_primaries_since_ = 0;  // As in the WritePart of that chain's last link.
  // The checkpoint that has been begun and not committed, and the links before it.
  std::optional<int64_t> unfinished_;
  Chain unfinished_earlier_;

  // While these run, they read the members above `next_earlier_`, which then do not change.
  std::stop_source stop_writing_;
  std::shared_future<proto::CheckpointPart> written_;
  std::future<Committed> committed_;
};

// Revokes the lease of any run that uses the folder, and deletes its checkpoints.
void delete_checkpoints(const std::filesystem::path& folder);

}  // namespace flotilla

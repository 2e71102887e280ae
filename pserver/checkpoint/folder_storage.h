#pragma once

#include <set>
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
  ~FolderStorage() override;

  proto::Candidates claim(const proto::ClaimFolder& request) override;
  std::optional<std::string> load(const proto::LoadCheckpoint& request) override;
  bool is_restored() const override;
  const std::vector<SavedPosition>& restored_positions() const override { return positions_; }

  int64_t begin() override;
  proto::CheckpointPart write(int64_t checkpoint) override;
  std::string commit(const std::vector<proto::CheckpointPart>& parts,
                     const std::vector<SavedPosition>& positions) override;

  // Throws if a newer run has claimed the folder.
  void expect_lease_is_current() const;

 private:
  template <typename Action>
  auto explaining_errors(Action action) const;
  const FolderLease& lease() const;
  void remove_old_checkpoints(int64_t newest) const;

  CheckpointOptions options_;
  Partition partition_;
  std::optional<FolderLease> lease_;
  proto::Candidates candidates_;
  std::string inputs_;
  // For each checkpoint that was tried, what is wrong with it. They are tried from the highest
  // number down, and 0 stands for an empty folder.
  std::map<int64_t, std::optional<std::string>> damage_by_number_;
  std::vector<SavedPosition> positions_;
  // The checkpoints that this run may not resume. They go once it has committed one of its own.
  std::set<int64_t> superseded_;
  std::optional<int64_t> unfinished_;  // The checkpoint that has been begun and not committed.
};

// Revokes the lease of any run that uses the folder, and deletes its checkpoints.
void delete_checkpoints(const std::filesystem::path& folder);

}  // namespace flotilla

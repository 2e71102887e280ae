#include "flotilla/pserver/checkpoint/folder_storage.h"

#include <algorithm>

#include "flotilla/pserver/checkpoint/parts.h"
#include "flotilla/pserver/snapshot/value_writer.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla {

FolderStorage::FolderStorage(CheckpointOptions options, Partition partition)
    : options_(std::move(options)), partition_(std::move(partition)) {}

FolderStorage::~FolderStorage() {
  if (unfinished_) remove_parts(checkpoint_path(options_.folder, *unfinished_));
}

proto::Candidates FolderStorage::claim(const proto::ClaimFolder& request) {
  if (partition_.index != 0)
    fail(ErrorCode::kBadData, "only server 0 can claim the checkpoint folder");
  const std::filesystem::path& folder = options_.folder;
  if (lease_) {
    if (request.inputs() == inputs_) return candidates_;
    fail(ErrorCode::kConfiguration, "the trainers gave different inputs to resume");
  }
  inputs_ = request.inputs();
  if (!request.afresh()) refuse_newer_checkpoints(folder);
  const std::optional<CheckpointManifest> newest =
      request.afresh() ? std::nullopt : newest_manifest(folder);
  if (newest && newest->head.inputs() != inputs_) {
    fail(ErrorCode::kConfiguration,
         "the checkpoints in {} are of a job with other inputs, {}; use another folder, or remove "
         "that one",
         quote(folder.native()), quote(newest->head.inputs()));
  }
  expect_usable_file_system(folder);
  const FolderLease& claimed = lease_.emplace(FolderLease::claim(folder));
  candidates_.mutable_lease()->set_number(claimed.number());
  candidates_.mutable_lease()->set_key(claimed.key());
  for (const int64_t number : checkpoints_in(folder)) {
    // A crash may have left some of the job that this one replaced.
    const std::optional<CheckpointManifest> manifest =
        request.afresh() ? std::nullopt : undamaged_manifest(checkpoint_path(folder, number));
    if (request.afresh() || (manifest && manifest->head.inputs() != inputs_)) {
      superseded_.insert(number);
    } else {
      candidates_.add_checkpoints(number);
    }
  }
  return candidates_;
}

std::optional<std::string> FolderStorage::load(const proto::LoadCheckpoint& request) {
  const int64_t number = request.checkpoint();
  const FolderLease claimed(options_.folder, request.lease().number(), request.lease().key());
  if (!claimed.is_current()) {
    fail(ErrorCode::kConfiguration,
         "the checkpoint folder {} is not the one that server 0 sees; it must be on a file system "
         "that all servers share",
         quote(options_.folder.native()));
  }
  lease_ = claimed;
  // Every trainer goes down the same list, each at its own pace.
  if (const auto known = damage_by_number_.find(number); known != damage_by_number_.end())
    return known->second;
  std::optional<std::string>& damage = damage_by_number_[number];
  if (number == 0) return damage;
  try {
    const std::filesystem::path path = checkpoint_path(options_.folder, number);
    CheckpointManifest manifest = read_checkpoint_manifest(path);
    load_parts(path, manifest.head, partition_);
    positions_ = std::move(manifest.trainers);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kBadData) throw;
    damage = error.what();
  }
  return damage;
}

bool FolderStorage::is_restored() const {
  if (damage_by_number_.empty()) return false;
  const auto& [last_tried, damage] = *damage_by_number_.begin();
  return !damage;
}

template <typename Action>
auto FolderStorage::explaining_errors(Action action) const {
  try {
    return action();
  } catch (const Error& error) {
    expect_lease_is_current();
    fail(error.code(), "a checkpoint could not be saved, and the earlier ones are whole: {}",
         error.what());
  }
}

int64_t FolderStorage::begin() {
  return explaining_errors([&] { return unfinished_.emplace(lease().begin_checkpoint()); });
}

proto::CheckpointPart FolderStorage::write(int64_t checkpoint) {
  return explaining_errors(
      [&] { return write_part(checkpoint_path(options_.folder, checkpoint), partition_); });
}

std::string FolderStorage::commit(const std::vector<proto::CheckpointPart>& parts,
                                  const std::vector<SavedPosition>& positions) {
  if (std::ssize(parts) != partition_.count)
    fail(ErrorCode::kBadData, "a checkpoint has {} parts for {} servers", parts.size(),
         partition_.count);
  CheckpointManifest manifest{{}, positions};
  manifest.head.set_inputs(inputs_);
  manifest.head.set_program(listing_of(partition_.placement));
  manifest.head.mutable_parts()->Assign(parts.begin(), parts.end());
  if (!unfinished_) fail(ErrorCode::kBadData, "no checkpoint has been begun");
  const int64_t number = *unfinished_;
  const std::filesystem::path path = checkpoint_path(options_.folder, number);
  std::string saved =
      fmt::format("saved step {} in {}", manifest.steps(), printable(path.native()));
  explaining_errors([&] {
    // A server that sees another folder under this name has written its part in vain.
    expect_parts_in(path, manifest.head);
    unfinished_.reset();
    lease().commit_checkpoint(number, std::move(manifest));
    remove_old_checkpoints(number);
  });
  return saved;
}

void FolderStorage::expect_lease_is_current() const {
  if (lease_) lease_->expect_current();
}

const FolderLease& FolderStorage::lease() const {
  if (!lease_) fail(ErrorCode::kBadData, "nothing has been resumed");
  return *lease_;
}

// The checkpoints that were passed over as damaged are removed too. Those are all that were tried
// but the last, even where this server's share was whole, since another server's was not.
void FolderStorage::remove_old_checkpoints(int64_t newest) const {
  const int64_t resumed = damage_by_number_.empty() ? 0 : damage_by_number_.begin()->first;
  int kept = 1;
  for (const int64_t number : checkpoints_in(options_.folder)) {
    if (number >= newest) continue;
    const bool was_passed_over = number != resumed && damage_by_number_.contains(number);
    if (was_passed_over || superseded_.contains(number) || ++kept > options_.keep)
      lease().remove_checkpoint(number);
  }
}

void delete_checkpoints(const std::filesystem::path& folder) {
  const FolderLease lease = FolderLease::claim(folder);
  for (const int64_t number : checkpoints_in(folder)) lease.remove_checkpoint(number);
}

}  // namespace flotilla

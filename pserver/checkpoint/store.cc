#include "flotilla/pserver/checkpoint/store.h"

#include <algorithm>

#include "flotilla/pserver/checkpoint/parts.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla {

CheckpointStore::CheckpointStore(CheckpointOptions options, Partition partition)
    : options_(std::move(options)), partition_(std::move(partition)) {}

CheckpointStore::~CheckpointStore() {
  std::error_code ignored;
  if (attempt_ && partition_.index == 0) std::filesystem::remove_all(attempt_->draft(), ignored);
}

proto::Candidates CheckpointStore::claim(const proto::Claim& request) {
  const std::filesystem::path& folder = options_.folder;
  if (attempt_) {
    if (request.inputs() == inputs_) return candidates_;
    fail(ErrorCode::kConfiguration, "the trainers gave different inputs to resume");
  }
  inputs_ = request.inputs();
  const std::optional<CheckpointManifest> newest =
      request.afresh() ? std::nullopt : newest_manifest(folder);
  if (newest && newest->head.inputs() != inputs_) {
    fail(ErrorCode::kConfiguration,
         "the checkpoints in {} are of a job with other inputs, {}; use another folder, or remove "
         "that one",
         quote(folder.native()), quote(newest->head.inputs()));
  }
  const Attempt& claimed = attempt_.emplace(Attempt::claim(folder));
  candidates_.mutable_attempt()->set_number(claimed.number());
  candidates_.mutable_attempt()->set_key(claimed.key());
  for (const int64_t number : checkpoints_in(folder)) {
    next_number_ = std::max(next_number_, number + 1);
    if (request.afresh()) {
      claimed.remove_checkpoint(number);
    } else {
      candidates_.add_checkpoints(number);
    }
  }
  return candidates_;
}

std::optional<std::string> CheckpointStore::load(const proto::Load& request) {
  const int64_t number = request.checkpoint();
  const Attempt claimed(options_.folder, request.attempt().number(), request.attempt().key());
  if (!claimed.is_current()) {
    fail(ErrorCode::kConfiguration,
         "the checkpoint folder {} is not the one that server 0 sees; it must be on a file system "
         "that all servers share",
         quote(options_.folder.native()));
  }
  attempt_ = claimed;
  // Every trainer goes down the same list, each at its own pace.
  if (const auto known = damages_.find(number); known != damages_.end()) return known->second;
  std::optional<std::string>& damage = damages_[number];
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

std::optional<SavedPosition> CheckpointStore::position_of(int rank, int trainer_count) const {
  if (positions_.empty()) return std::nullopt;
  if (std::ssize(positions_) == trainer_count) return positions_[rank];
  SavedPosition shared = positions_.front();
  for (const SavedPosition& position : positions_)
    shared.head.set_epoch(std::min(shared.head.epoch(), position.head.epoch()));
  shared.head.set_rows(0);
  return shared;
}

template <typename Action>
auto CheckpointStore::saving(Action action) const {
  try {
    return action();
  } catch (const Error& error) {
    expect_current();
    fail(error.code(), "a checkpoint could not be saved, and the earlier ones are whole: {}",
         error.what());
  }
}

void CheckpointStore::begin() {
  saving([&] { attempt().begin_draft(); });
}

proto::CheckpointPart CheckpointStore::write() {
  return saving([&] { return write_part(attempt().draft(), partition_); });
}

std::string CheckpointStore::commit(std::vector<proto::CheckpointPart> parts,
                                    std::vector<SavedPosition> trainers) {
  if (std::ssize(parts) != partition_.count)
    fail(ErrorCode::kBadData, "a checkpoint has {} parts for {} servers", parts.size(),
         partition_.count);
  CheckpointManifest manifest{{}, std::move(trainers)};
  manifest.head.set_inputs(inputs_);
  manifest.head.set_program(listing_of(partition_.placement));
  manifest.head.mutable_parts()->Assign(parts.begin(), parts.end());
  const int64_t number = next_number_++;
  std::string saved = fmt::format("saved step {} in {}", manifest.steps(),
                                  printable(checkpoint_path(options_.folder, number).native()));
  saving([&] {
    write_checkpoint_manifest(attempt().draft(), std::move(manifest));
    attempt().commit_draft(number);
    remove_old_checkpoints();
  });
  return saved;
}

void CheckpointStore::expect_current() const {
  if (attempt_) attempt_->expect_current();
}

const Attempt& CheckpointStore::attempt() const {
  if (!attempt_ || !is_ready()) fail(ErrorCode::kBadData, "nothing has been resumed");
  return *attempt_;
}

// Those that were passed over as damaged go too.
void CheckpointStore::remove_old_checkpoints() const {
  int kept = 0;
  for (const int64_t number : checkpoints_in(options_.folder)) {
    const bool is_damaged = damages_.contains(number) && number != damages_.begin()->first;
    if (is_damaged || ++kept > options_.keep) attempt().remove_checkpoint(number);
  }
}

}  // namespace flotilla

#include "flotilla/pserver/checkpoint/folder_storage.h"

#include <algorithm>

#include "flotilla/pserver/checkpoint/chain_policy.h"
#include "flotilla/pserver/checkpoint/joint_file.h"
#include "flotilla/pserver/checkpoint/parts.h"
#include "flotilla/runtime/base/cancellation.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/os/background_thread.h"
#include "flotilla/runtime/program/value.h"

namespace flotilla {
namespace {

constexpr std::chrono::seconds kTimeToFinishOnExit{1};

template <typename Future>
bool has_result(const Future& future, CheckpointStorage::Wait wait) {
  constexpr std::chrono::milliseconds kPeriod{20};
  if (!future.valid()) return false;
  if (wait == CheckpointStorage::Wait::kNo)
    return future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  for (const InterruptionCheck check; future.wait_for(kPeriod) != std::future_status::ready;)
    check();
  return true;
}

}  // namespace

FolderStorage::FolderStorage(CheckpointOptions options, Partition partition)
    : options_(std::move(options)), partition_(std::move(partition)) {}

FolderStorage::~FolderStorage() {
  if (committed_.valid()) committed_.wait_for(kTimeToFinishOnExit);
  stop_background_work();
  if (!unfinished_) return;
  const std::filesystem::path path = checkpoint_path(options_.folder, *unfinished_);
  std::error_code error;
  if (!exists(path / kManifestFile, error) && !error) remove_parts(path);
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
  if (!options_.versions_folder.empty()) {
    make_folders(options_.versions_folder);
    for (const int64_t number : kVersionNames.numbers_in(options_.versions_folder))
      last_version_ = std::max(last_version_, number);
  }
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

std::optional<CheckpointDamage> FolderStorage::load(const proto::LoadCheckpoint& request) {
  const int64_t number = request.checkpoint();
  const FolderLease claimed(options_.folder, request.lease().number(), request.lease().key());
  if (!claimed.is_current()) {
    fail(ErrorCode::kConfiguration,
         "the checkpoint folder {} is not the one that server 0 sees; it must be on a file system "
         "that all servers share",
         quote(options_.folder.native()));
  }
  if (!lease_) lease_ = claimed;
  // Every trainer goes down the same list, each at its own pace.
  if (const auto known = damage_by_number_.find(number); known != damage_by_number_.end())
    return known->second;
  if (written_.valid()) fail(ErrorCode::kBadData, "a checkpoint was loaded after one was saved");
  std::optional<CheckpointDamage>& damage = damage_by_number_[number];
  if (number == 0) return damage;
  int64_t link = number;
  try {
    load_chain(number, link);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kBadData) throw;
    damage = {error.what(), link};
  }
  return damage;
}

// Sets `link_number` to that of each link as it is read.
void FolderStorage::load_chain(int64_t number, int64_t& link_number) {
  const std::filesystem::path path = checkpoint_path(options_.folder, number);
  CheckpointManifest manifest = read_checkpoint_manifest(path);
  const Partition matched = matched_partition(path, manifest.head, partition_);
  const Chain chain = manifest.chain(number);
  for (const proto::ChainLink& link : chain) {
    link_number = link.number();
    load_link(checkpoint_path(options_.folder, link.number()), link, &link != &chain.front(),
              matched);
  }
  for (const auto& [name, placed] : matched.placement) {
    if (placed.var.kind == VarKind::kTable) table_in(matched.scope, name).mark_unchanged();
  }
  positions_ = std::move(manifest.trainers);
  const bool has_same_variables = manifest.head.program() == listing_of(partition_.placement);
  next_earlier_ = partition_.index == 0 && has_same_variables ? chain_to_extend(chain) : Chain();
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

// A snapshot uses up the tables' record of their changes. So if this checkpoint is never committed,
// the next is whole. So is the first after any partition has got a new primary, which has no such
// record.
void FolderStorage::begin(proto::WritePart& order) {
  stop_background_work();
  unfinished_earlier_ = std::exchange(next_earlier_, {});
  if (std::exchange(chain_primaries_since_, order.primaries_since()) != order.primaries_since())
    unfinished_earlier_.clear();
  order.set_is_delta(!unfinished_earlier_.empty());
  explaining_errors([&] {
    order.set_checkpoint(unfinished_.emplace(lease().begin_checkpoint(last_version_)));
    if (!options_.versions_folder.empty()) {
      make_folders(options_.versions_folder);
      make_new_folder(version_path(order.checkpoint()));
    }
  });
}

void FolderStorage::start_writing(const proto::WritePart& order) {
  stop_background_work();
  auto snapshot =
      std::make_unique<PartitionSnapshot>(partition_, order.is_delta(), stop_writing_.get_token());
  written_ =
      run_in_background([this, number = order.checkpoint(), given = std::move(snapshot)]() mutable {
        const std::unique_ptr<PartitionSnapshot> own = std::move(given);
        const std::filesystem::path path = checkpoint_path(options_.folder, number);
        if (partition_.index == 0) lease().remove_abandoned(number);
        // A part must not be on the disk before the mark that says that it is unfinished.
        sync_folder(path);
        return write_part(path, version_path(number), partition_, *own);
      });
}

std::optional<proto::CheckpointPart> FolderStorage::written_part(Wait wait) {
  if (!has_result(written_, wait)) return std::nullopt;
  try {
    return explaining_errors([&] { return written_.get(); });
  } catch (const Error& error) {
    if (partition_.index == 0 || error.code() != ErrorCode::kIo) throw;
    proto::CheckpointPart failed;
    failed.set_failure(error.what());
    return failed;
  }
}

void FolderStorage::start_commit(std::vector<proto::CheckpointPart> other_parts,
                                 std::vector<SavedPosition> positions) {
  if (std::ssize(other_parts) + 1 != partition_.count)
    fail(ErrorCode::kBadData, "a checkpoint has {} parts for {} servers", other_parts.size() + 1,
         partition_.count);
  if (!unfinished_ || !written_.valid()) fail(ErrorCode::kBadData, "no checkpoint has been begun");
  CheckpointManifest begun{{}, std::move(positions)};
  begun.head.mutable_earlier()->Assign(unfinished_earlier_.begin(), unfinished_earlier_.end());
  begun.head.add_parts();
  begun.head.mutable_parts()->Add(other_parts.begin(), other_parts.end());
  committed_ = run_in_background(
      [this, number = *unfinished_, own = written_, manifest = std::move(begun)]() mutable {
        *manifest.head.mutable_parts(0) = own.get();
        return commit(number, std::move(manifest));
      });
}

std::optional<std::string> FolderStorage::finish_commit(Wait wait) {
  if (!has_result(committed_, wait)) return std::nullopt;
  Committed committed = explaining_errors([&] { return committed_.get(); });
  unfinished_.reset();
  next_earlier_ = std::move(committed.chain_to_extend);
  return std::move(committed.note);
}

FolderStorage::Committed FolderStorage::commit(int64_t number, CheckpointManifest manifest) const {
  manifest.head.set_inputs(inputs_);
  manifest.head.set_program(listing_of(partition_.placement));
  const std::filesystem::path path = checkpoint_path(options_.folder, number);
  std::string note = saved_note(options_.folder, number, manifest.steps());
  Chain chain = manifest.chain(number);
  // A server that sees another folder under this name has written its part in vain.
  expect_parts_in(path, manifest.head);
  sync_folder(options_.folder);
  lease().commit_checkpoint(number, std::move(manifest));
  remove_old_checkpoints(number);
  return {std::move(note), chain_to_extend(std::move(chain))};
}

// Returns the chain, or nothing if the next checkpoint is to be whole. A version is published from
// the weights of its checkpoint's chain, so all those must be there.
Chain FolderStorage::chain_to_extend(Chain chain) const {
  const auto has_weights = [&](const proto::ChainLink& link) {
    return std::ranges::all_of(link.parts(), &proto::CheckpointPart::has_weights) &&
           std::ssize(names_in_folder(version_path(link.number()))) >= link.parts_size();
  };
  const bool can_publish =
      options_.versions_folder.empty() || std::ranges::all_of(chain, has_weights);
  return can_publish && is_worth_extending(chain) ? chain : Chain();
}

// The result is empty unless the job publishes.
std::filesystem::path FolderStorage::version_path(int64_t number) const {
  if (options_.versions_folder.empty()) return {};
  return kVersionNames.path(options_.versions_folder, number);
}

// The futures wait for their threads as they go.
void FolderStorage::stop_background_work() {
  std::exchange(stop_writing_, {}).request_stop();
  committed_ = {};
  written_ = {};
}

proto::StorageState FolderStorage::state() const {
  proto::StorageState state;
  *state.mutable_candidates() = candidates_;
  state.mutable_candidates()->mutable_lease()->set_number(lease().number());
  state.mutable_candidates()->mutable_lease()->set_key(lease().key());
  state.set_inputs(inputs_);
  for (const auto& [number, damage] : damage_by_number_) {
    proto::StorageState::Tried& tried = *state.add_tried();
    tried.set_checkpoint(number);
    if (!damage) continue;
    tried.set_damage(damage->text);
    tried.set_damaged_link(damage->link);
  }
  state.mutable_superseded()->Assign(superseded_.begin(), superseded_.end());
  state.set_last_version(last_version_);
  return state;
}

void FolderStorage::restore(const proto::StorageState& state) {
  candidates_ = state.candidates();
  lease_.emplace(options_.folder, candidates_.lease().number(), candidates_.lease().key());
  inputs_ = state.inputs();
  for (const proto::StorageState::Tried& tried : state.tried()) {
    std::optional<CheckpointDamage>& damage = damage_by_number_[tried.checkpoint()];
    if (!tried.damage().empty()) damage = {tried.damage(), tried.damaged_link()};
  }
  superseded_ = {state.superseded().begin(), state.superseded().end()};
  last_version_ = state.last_version();
}

void FolderStorage::become_primary(int64_t view) {
  if (partition_.index == 0 && lease_) lease_->become_primary(view);
}

void FolderStorage::save_tables(const proto::SaveTables& request) const {
  JointFile{lease().own_folder(), request.key()}.write(request, partition_);
}

void FolderStorage::expect_lease_is_current() const {
  if (lease_) lease_->expect_current();
}

const FolderLease& FolderStorage::lease() const {
  if (!lease_) fail(ErrorCode::kBadData, "nothing has been resumed");
  return *lease_;
}

// The checkpoints that were passed over as damaged are removed too. The newest go first, so a crash
// leaves none without the links that it is built on.
void FolderStorage::remove_old_checkpoints(int64_t newest) const {
  const int64_t resumed = damage_by_number_.empty() ? 0 : damage_by_number_.begin()->first;
  const std::vector<int64_t> all = checkpoints_in(options_.folder);
  std::vector<int64_t> usable = all;
  std::erase_if(usable, [&](int64_t number) {
    const bool was_passed_over =
        number > resumed && std::ranges::count(candidates_.checkpoints(), number) != 0;
    return number > newest || was_passed_over || superseded_.contains(number);
  });
  const std::set<int64_t> kept = checkpoints_to_keep(usable, options_.keep, [&](int64_t number) {
    return link_numbers_of(options_.folder, number);
  });
  for (const int64_t number : all) {
    if (number < newest && !kept.contains(number)) lease().remove_checkpoint(number);
  }
}

void delete_checkpoints(const std::filesystem::path& folder) {
  const FolderLease lease = FolderLease::claim(folder);
  for (const int64_t number : checkpoints_in(folder)) lease.remove_checkpoint(number);
}

}  // namespace flotilla

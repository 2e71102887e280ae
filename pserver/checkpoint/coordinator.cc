#include "flotilla/pserver/checkpoint/coordinator.h"

#include <algorithm>

#include "flotilla/pserver/protocol/payload.h"

namespace flotilla {
namespace {

// Each primary counts its checkpoints from its view's number, shifted by this, so counts never
// fall.
constexpr int kCountBits = 32;

bool has_writing_ended(const proto::CheckpointPart& part) {
  return part.bytes() != 0 || !part.failure().empty();
}

bool is_missing_part(const proto::CheckpointPart& part) {
  return !part.is_being_written() && !has_writing_ended(part);
}

}  // namespace

CheckpointCoordinator::CheckpointCoordinator(const std::vector<RequestCounts>& counts,
                                             CheckpointStorage& storage, Callbacks callbacks,
                                             bool has_slices)
    : counts_(counts),
      storage_(storage),
      callbacks_(std::move(callbacks)),
      has_slices_(has_slices),
      machine_(static_cast<int>(counts.size())),
      trainers_(counts.size()) {
  for (int rank = 0; rank < trainer_count(); ++rank) write_order_.add_pushes(0);
  follow_storage();
}

Message CheckpointCoordinator::load(int rank, const proto::LoadCheckpoint& request) {
  Message answer;
  proto::LoadResult& result = *answer.envelope.mutable_load_result();
  if (const std::optional<CheckpointDamage> damage = storage_.load(request)) {
    result.set_damage(damage->text);
    result.set_damaged_link(damage->link);
  }
  follow_storage();
  const std::vector<SavedPosition>& saved = storage_.restored_positions();
  if (has_reported(rank)) {
    *result.mutable_position_report() = report_of(rank);
    answer.tensors = trainers_[rank].report.tensors;
  } else if (!saved.empty()) {
    const bool has_same_trainers = std::ssize(saved) == trainer_count();
    for (size_t former = 0; !has_same_trainers && former < saved.size(); ++former)
      *result.add_former_positions() = saved[former].head;
    SavedPosition position = saved[has_same_trainers ? rank : 0];
    *result.mutable_position_report()->mutable_position() = std::move(position.head);
    answer.tensors = std::move(position.variables);
  }
  return answer;
}

void CheckpointCoordinator::record_position(int rank, Message report) {
  check_position({report.envelope.position_report().position(), report.tensors});
  machine_.apply(rank, TrainerEvent::kReportsPosition);
  trainers_[rank].report = std::move(report);
}

void CheckpointCoordinator::pause(int rank, proto::Pause::Reason reason) {
  trainers_[rank].reason = reason;
  if (reason == proto::Pause::LEAVING) {
    leave(rank);
    return;
  }
  machine_.apply(rank, TrainerEvent::kPauses);
  machine_.apply(reason == proto::Pause::PREEMPTED ? Event::kPreempted : Event::kRequested);
}

std::optional<proto::CheckpointPart> CheckpointCoordinator::write_part(
    const proto::WritePart& request, bool has_unapplied_pushes) {
  if (!is_restored()) fail(ErrorCode::kBadData, "nothing has been resumed");
  if (request.pushes_size() != trainer_count())
    fail(ErrorCode::kBadData, "a checkpoint's leader counts {} trainers", request.pushes_size());
  if (request.primaries_since() < primary_since_) return proto::CheckpointPart();
  if (request.number() > snapshot_number_) {
    bool has_every_push = true;
    for (int rank = 0; rank < trainer_count(); ++rank) {
      if (has_unapplied_pushes && is_lost(rank)) has_every_push = false;
      if (counts_[rank].pushes >= request.pushes(rank)) continue;
      if (!is_lost(rank)) return std::nullopt;
      // The lost trainer's pushes will never come, and the process that replaces it may not push
      // until this checkpoint is over.
      has_every_push = false;
    }
    if (has_unapplied_pushes && has_every_push) return std::nullopt;
    own_part_.Clear();
    if (has_every_push) storage_.start_writing(request);
    own_part_.set_is_being_written(has_every_push);
    snapshot_number_ = request.number();
  }
  if (own_part_.is_being_written() && request.waits())
    own_part_ = storage_.written_part(Wait::kYes).value_or(own_part_);
  return own_part_;
}

void CheckpointCoordinator::commit(int rank, const proto::Commit& request) {
  if (request.number() >> kCountBits < primary_since_) {
    proto::PauseResult again;
    again.set_outcome(proto::PauseResult::AGAIN);
    return callbacks_.answer(rank, again);
  }
  if (!machine_.is_writing() || rank != leader_)
    fail(ErrorCode::kBadData, "trainer {} committed out of turn", rank);
  const bool finishes_earlier = begun_.has_value();
  if (!(begun_ && begun_->is_committing) &&
      (is_order_outdated() || std::ranges::any_of(request.parts(), is_missing_part))) {
    begun_.reset();
    return give_up_writing();
  }
  if (!finishes_earlier) note_begun();
  start_commit(request.parts());
  if (!write_order_.waits()) {
    machine_.apply(Event::kBegun);
    release_all(proto::PauseResult::BEGUN);
    return;
  }
  const std::optional<std::string> note = finish_commit(Wait::kYes);
  if (!note) fail(ErrorCode::kBadData, "trainer {} committed parts that are not written", rank);
  // After an earlier checkpoint, the leader stays paused for the one that it asked for.
  machine_.apply(finishes_earlier ? Event::kEarlierCommitted : Event::kCommitted);
  if (machine_.phase() == Phase::kEnded)
    fail(ErrorCode::kPeerLost, "the job was pre-empted, and {}", *note);
  if (!finishes_earlier) release_all(proto::PauseResult::SAVED);
}

void CheckpointCoordinator::take_written_parts(const proto::WrittenParts& request) {
  if (request.number() == write_order_.number()) start_commit(request.parts());
}

void CheckpointCoordinator::poll() {
  if (own_part_.is_being_written())
    own_part_ = storage_.written_part(Wait::kNo).value_or(own_part_);
  // While a leader is at work, its Commit finishes the checkpoint.
  if (machine_.is_writing()) return;
  finish_commit(Wait::kNo);
  drop_outdated_checkpoint();
}

// A partition's new primary does not have the snapshot that the old one was writing.
void CheckpointCoordinator::drop_outdated_checkpoint() {
  if (begun_ && !begun_->is_committing && is_order_outdated()) begun_.reset();
}

void CheckpointCoordinator::note_leaving(int rank) {
  machine_.set_state(rank, TrainerState::kLeft);
}

void CheckpointCoordinator::note_primaries(int64_t own_since, int64_t latest_since) {
  primaries_since_ = latest_since;
  if (std::exchange(primary_since_, own_since) == own_since) return;
  storage_.become_primary(own_since);
  write_order_.set_number(own_since << kCountBits);
  status_.set_begun(own_since << kCountBits);
  // It is not known what the earlier primary has saved.
  for (Trainer& trainer : trainers_) trainer.saved_pushes = -1;
}

void CheckpointCoordinator::save(Message& state) const {
  proto::DispatcherState& head = *state.envelope.mutable_dispatcher_state();
  for (int rank = 0; rank < trainer_count(); ++rank) {
    *head.mutable_ranks(rank)->mutable_report() =
        append_message(trainers_[rank].report, state.tensors);
    const TrainerState shared = is_lost(rank)                       ? TrainerState::kLost
                                : machine_.has_asked_to_leave(rank) ? TrainerState::kLeft
                                                                    : TrainerState::kRunning;
    head.mutable_ranks(rank)->set_checkpoint_state(static_cast<int>(shared));
  }
  if (last_shrink_) head.set_last_shrink(*last_shrink_);
  *head.mutable_storage() = storage_.state();
}

void CheckpointCoordinator::restore(const Message& state) {
  const proto::DispatcherState& head = state.envelope.dispatcher_state();
  for (int rank = 0; rank < trainer_count(); ++rank) {
    trainers_[rank].report = inner_message(head.ranks(rank).report(), state.tensors);
    machine_.set_state(rank, static_cast<TrainerState>(head.ranks(rank).checkpoint_state()));
  }
  if (head.has_last_shrink()) last_shrink_ = head.last_shrink();
  storage_.restore(head.storage());
  follow_storage();
}

bool CheckpointCoordinator::has_every_report() const {
  for (int rank = 0; rank < trainer_count(); ++rank) {
    if (!has_reported(rank)) return false;
  }
  return true;
}

void CheckpointCoordinator::abandon_checkpoint() {
  machine_.abandon_checkpoint();
  begun_.reset();
  own_part_.Clear();
}

bool CheckpointCoordinator::advance(const StepState& step) {
  if (!machine_.is_gathering() || !any_paused()) return false;
  bool all_at_rest = !step.has_unapplied_pushes;
  bool is_one_absent = false;
  bool has_released = false;
  for (int rank = 0; rank < trainer_count(); ++rank) {
    const bool is_at_rest = step.inactive[rank] || is_paused(rank) || is_saved_in_absence(rank);
    const bool is_absent = is_lost(rank) || machine_.state_of(rank) == TrainerState::kStarting;
    all_at_rest = all_at_rest && is_at_rest;
    is_one_absent = is_one_absent || (is_absent && !is_at_rest);
    if (machine_.state_of(rank) == TrainerState::kPaused && is_repeating_work(rank)) {
      release(rank, proto::PauseResult::POSTPONED);
      has_released = true;
    }
  }
  if (has_released) return true;
  if (all_at_rest) {
    begin_writing();
    return true;
  }
  // A trainer that others need for their next step takes it, so all come to rest at the same one.
  // After a loss that may be one that requires a checkpoint, which then comes a step later.
  for (int rank = 0; rank < trainer_count(); ++rank) {
    const bool is_awaited = machine_.state_of(rank) == TrainerState::kPaused &&
                            std::ranges::count(step.awaited, rank) != 0;
    if (!is_awaited && !(is_one_absent && can_postpone(rank))) continue;
    release(rank, proto::PauseResult::POSTPONED);
    has_released = true;
  }
  return has_released;
}

void CheckpointCoordinator::note_shrink(int64_t collective) { last_shrink_ = collective; }

bool CheckpointCoordinator::note_loss(int rank) {
  if (machine_.has_asked_to_leave(rank) && !has_slices_) return false;
  has_last_trainer_left_ = false;
  machine_.apply(rank, TrainerEvent::kIsLost);
  const bool was_leading = machine_.is_writing() && rank == leader_;
  if (!was_leading || appoint_leader()) return true;
  if (machine_.is_last() && !has_slices_) return false;
  // Nobody is left to carry the order, so the checkpoint waits until the trainer is back.
  give_up_writing();
  return true;
}

bool CheckpointCoordinator::any_paused() const {
  for (int rank = 0; rank < trainer_count(); ++rank) {
    if (is_paused(rank)) return true;
  }
  return false;
}

proto::CheckpointStatus CheckpointCoordinator::status() const {
  proto::CheckpointStatus status = status_;
  status.set_is_wanted(machine_.is_gathering() || machine_.is_writing());
  status.set_is_writing(begun_.has_value());
  if (begun_ && !begun_->is_committing) {
    status.set_awaited_number(write_order_.number());
  }
  if (has_writing_ended(own_part_)) {
    status.set_written_number(snapshot_number_);
    *status.mutable_written_part() = own_part_;
  }
  return status;
}

const proto::PositionReport& CheckpointCoordinator::report_of(int rank) const {
  return trainers_[rank].report.envelope.position_report();
}

void CheckpointCoordinator::follow_storage() {
  if (storage_.is_restored() == is_restored()) return;
  machine_.apply(storage_.is_restored() ? Event::kRestored : Event::kRestoreFailed);
}

// Only the last trainer to leave waits for a checkpoint, and only if there is something to save.
void CheckpointCoordinator::leave(int rank) {
  machine_.apply(rank, TrainerEvent::kAsksToLeave);
  for (int other = 0; other < trainer_count(); ++other) {
    if (machine_.has_asked_to_leave(other) || counts_[other].stopped) continue;
    release(rank, proto::PauseResult::DECLINED);
    return;
  }
  machine_.apply(Event::kLastTrainerLeaves);
  has_last_trainer_left_ = true;
  if (has_unsaved_changes()) return;
  machine_.apply(Event::kDeclined);
  release(rank, proto::PauseResult::DECLINED);
}

bool CheckpointCoordinator::has_unsaved_changes() const {
  return begun_ || last_shrink_ != last_saved_shrink_ ||
         !std::ranges::equal(counts_, trainers_, {}, &RequestCounts::pushes,
                             &Trainer::saved_pushes);
}

// A trainer that requires a checkpoint, or is leaving, may have no later position to try again at.
bool CheckpointCoordinator::can_postpone(int rank) const {
  return machine_.state_of(rank) == TrainerState::kPaused &&
         trainers_[rank].reason != proto::Pause::REQUIRED &&
         trainers_[rank].reason != proto::Pause::REQUIRED_IN_BACKGROUND;
}

// A pre-empted job cannot wait for a lost trainer, so it saves that trainer's last report.
bool CheckpointCoordinator::is_saved_in_absence(int rank) const {
  return !has_slices_ && machine_.is_last() && is_lost(rank) && has_reported(rank);
}

// A trainer that has rejoined first repeats what the servers have already handled.
bool CheckpointCoordinator::is_repeating_work(int rank) const {
  return report_of(rank).pushes() < counts_[rank].pushes ||
         report_of(rank).collectives() < counts_[rank].collectives;
}

// Going on from the reports must neither repeat an update nor put trainers in different
// collectives.
std::optional<std::string> CheckpointCoordinator::reason_to_decline() const {
  int64_t most_collectives = 0;
  for (int rank = 0; rank < trainer_count(); ++rank)
    most_collectives = std::max(most_collectives, report_of(rank).collectives());
  for (int rank = 0; rank < trainer_count(); ++rank) {
    const proto::PositionReport& report = report_of(rank);
    const RequestCounts& handled = counts_[rank];
    const bool is_done = handled.stopped && report.collectives() == handled.collectives;
    const char* since = nullptr;
    if (report.number() == 0) {
      since = "it began";
    } else if (report.pushes() != handled.pushes && !is_saved_in_absence(rank)) {
      since = "its last step";
    } else if (!is_done && last_shrink_ >= report.collectives()) {
      since = "the last shrink";
    } else if (!is_done && report.collectives() != most_collectives) {
      since = "its last collective call, and another trainer has";
    }
    if (since != nullptr)
      return fmt::format("trainer {} has not called set_position since {}", rank, since);
  }
  return std::nullopt;
}

bool CheckpointCoordinator::is_commit_awaited() const {
  for (int rank = 0; rank < trainer_count(); ++rank) {
    const proto::Pause::Reason reason = trainers_[rank].reason;
    if (is_paused(rank) && reason != proto::Pause::DUE &&
        reason != proto::Pause::REQUIRED_IN_BACKGROUND)
      return true;
  }
  return machine_.is_last();
}

void CheckpointCoordinator::begin_writing() {
  finish_commit(Wait::kYes);
  drop_outdated_checkpoint();
  if (begun_) {
    // The last checkpoint still lacks other servers' parts, so the leader fetches those first.
    write_order_.set_waits(true);
    machine_.apply(Event::kAllAtRest);
    appoint_leader();
    return;
  }
  const std::optional<std::string> reason = reason_to_decline();
  if (reason || (has_last_trainer_left_ && !has_unsaved_changes())) {
    machine_.apply(Event::kDeclined);
    release_all(proto::PauseResult::DECLINED, reason.value_or(""));
    return;
  }
  write_order_.set_primaries_since(primaries_since_);
  storage_.begin(write_order_);
  write_order_.set_waits(is_commit_awaited());
  machine_.apply(Event::kAllAtRest);
  write_order_.set_number(write_order_.number() + 1);
  for (int rank = 0; rank < trainer_count(); ++rank)
    write_order_.set_pushes(rank, report_of(rank).pushes());
  appoint_leader();
}

// The trainers' positions are still those from when the leader was appointed, because only its
// requests have been handled since.
void CheckpointCoordinator::note_begun() {
  Begun& begun = begun_.emplace(Begun{{}, last_shrink_, 0});
  for (int rank = 0; rank < trainer_count(); ++rank) {
    begun.positions.push_back({report_of(rank).position(), trainers_[rank].report.tensors});
    begun.steps = std::max(begun.steps, report_of(rank).position().steps());
  }
  status_.set_begun(status_.begun() + 1);
}

// It throws if another server has failed to write its part, and does nothing unless all have
// written theirs. The storage waits for its own.
void CheckpointCoordinator::start_commit(
    const google::protobuf::RepeatedPtrField<proto::CheckpointPart>& parts) {
  if (!begun_ || begun_->is_committing || parts.empty()) return;
  std::vector<proto::CheckpointPart> others(parts.begin() + 1, parts.end());
  for (const proto::CheckpointPart& part : others) {
    if (!part.failure().empty()) fail(ErrorCode::kIo, "{}", printable(part.failure()));
  }
  if (std::ranges::count(others, 0U, &proto::CheckpointPart::bytes) != 0) return;
  storage_.start_commit(std::move(others), std::move(begun_->positions));
  begun_->is_committing = true;
}

std::optional<std::string> CheckpointCoordinator::finish_commit(Wait wait) {
  if (!begun_ || !begun_->is_committing) return std::nullopt;
  std::optional<std::string> note = storage_.finish_commit(wait);
  if (!note) return std::nullopt;
  last_saved_shrink_ = begun_->last_shrink;
  for (int rank = 0; rank < trainer_count(); ++rank)
    trainers_[rank].saved_pushes = write_order_.pushes(rank);
  status_.set_saved_checkpoint(write_order_.checkpoint());
  status_.set_saved_step(begun_->steps);
  begun_.reset();
  if (callbacks_.on_commit) callbacks_.on_commit(*note);
  return note;
}

void CheckpointCoordinator::give_up_writing() {
  machine_.apply(Event::kPartMissing);
  for (int rank = 0; rank < trainer_count(); ++rank) {
    if (!is_saved_in_absence(rank)) continue;
    fail(ErrorCode::kPeerLost,
         "the job was pre-empted, and no checkpoint was saved: trainer {} was lost in mid-update",
         rank);
  }
  for (int rank = 0; rank < trainer_count(); ++rank) {
    if (can_postpone(rank)) release(rank, proto::PauseResult::POSTPONED);
  }
}

// Servers do not talk to each other, so a paused trainer carries the order to write to all of them.
bool CheckpointCoordinator::appoint_leader() {
  for (int rank = 0; rank < trainer_count(); ++rank) {
    if (!is_paused(rank)) continue;
    leader_ = rank;
    proto::PauseResult order;
    order.set_outcome(proto::PauseResult::LEAD);
    *order.mutable_write_part() = write_order_;
    callbacks_.answer(rank, order);
    return true;
  }
  return false;
}

void CheckpointCoordinator::release(int rank, proto::PauseResult::Outcome outcome,
                                    const std::string& note) {
  machine_.apply(rank, TrainerEvent::kIsReleased);
  proto::PauseResult result;
  result.set_outcome(outcome);
  result.set_note(note);
  callbacks_.answer(rank, result);
}

void CheckpointCoordinator::release_all(proto::PauseResult::Outcome outcome,
                                        const std::string& note) {
  for (int rank = 0; rank < trainer_count(); ++rank) {
    if (is_paused(rank)) release(rank, outcome, note);
  }
}

}  // namespace flotilla

#include "flotilla/pserver/server/dispatcher.h"

#include <algorithm>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {
namespace {

// A trainer waits for the answer to all but a Push, a Clip, a PositionReport and WrittenParts, so
// it never comes near this.
constexpr size_t kMostQueuedRequests = 16;

[[noreturn]] void fail_not_a_request(int rank) {
  fail(ErrorCode::kBadData, "trainer {} sent a message that is not a request", rank);
}

}  // namespace

Dispatcher::Dispatcher(int trainer_count, std::unique_ptr<UpdatePolicy> policy, Callbacks callbacks,
                       std::optional<Checkpoints> checkpoints)
    : policy_(std::move(policy)),
      callbacks_(std::move(callbacks)),
      allows_rejoining_(checkpoints && checkpoints->allows_rejoining),
      trainers_(trainer_count),
      counts_(trainer_count),
      inactive_(trainer_count),
      collectives_(trainer_count, allows_rejoining_),
      assignments_(policy_->is_lockstep()) {
  if (!checkpoints) return;
  const auto answer_pause = [this](int rank, const proto::PauseResult& result) {
    Message answer;
    *answer.envelope.mutable_pause_result() = result;
    reply(rank, std::move(answer));
  };
  coordinator_ = std::make_unique<CheckpointCoordinator>(
      counts_, *checkpoints->storage,
      CheckpointCoordinator::Callbacks{answer_pause, callbacks_.on_commit});
}

void Dispatcher::receive(int rank, Message request) {
  Trainer& trainer = trainers_[rank];
  if (inactive_[rank] || trainer.requests.size() == kMostQueuedRequests) {
    fail(ErrorCode::kBadData, "trainer {} sent a request out of turn", rank);
  }
  if (request.envelope.has_push() && coordinator_ && !coordinator_->is_restored())
    fail(ErrorCode::kBadData, "trainer {} took a step before it resumed", rank);
  trainer.requests.push_back(std::move(request));
  advance();
}

bool Dispatcher::note_loss(int rank) {
  if (!allows_rejoining_ || !coordinator_->note_loss(rank)) return false;
  trainers_[rank].requests.clear();
  trainers_[rank].may_repeat_requests = true;
  collectives_.withdraw(rank);
  counts_[rank].collectives = collectives_.number();
  inactive_[rank] = false;
  advance();
  return true;
}

bool Dispatcher::all_stopped() const {
  return std::ranges::all_of(counts_, &RequestCounts::stopped);
}

std::vector<int> Dispatcher::awaited() const {
  std::vector<int> ranks = policy_->awaited(inactive_);
  const bool is_anyone_waiting =
      collectives_.is_gathering() || (coordinator_ && coordinator_->any_paused());
  if (!ranks.empty() || !is_anyone_waiting) return ranks;
  for (int rank = 0; rank < std::ssize(trainers_); ++rank) {
    if (!inactive_[rank] && !is_paused(rank)) ranks.push_back(rank);
  }
  return ranks;
}

void Dispatcher::advance() {
  for (bool moved = true; moved;) {
    moved = false;
    for (int rank = 0; rank < std::ssize(trainers_); ++rank) {
      while (handle_next(rank)) moved = true;
    }
    // A step comes before a release, so that every server reports the same clock.
    moved = moved || settle_step() || release_collective() || advance_checkpoint();
  }
}

bool Dispatcher::settle_step() {
  if (!policy_->settle(inactive_)) return false;
  assignments_.end_round();
  return true;
}

bool Dispatcher::advance_checkpoint() {
  if (!coordinator_ || !coordinator_->any_paused()) return false;
  return coordinator_->advance({inactive_, policy_->is_gathering(), policy_->awaited(inactive_)});
}

bool Dispatcher::handle_next(int rank) {
  std::deque<Message>& requests = trainers_[rank].requests;
  const bool is_held_back = inactive_[rank] || (coordinator_ && coordinator_->holds_back(rank));
  if (requests.empty() || is_held_back || !handle(rank, requests.front())) return false;
  requests.pop_front();
  return true;
}

bool Dispatcher::handle(int rank, Message& request) {
  switch (request.envelope.body_case()) {
    case proto::Envelope::kRead:
      if (!policy_->admits(rank, request.envelope.read().step(), inactive_)) return false;
      answer_read(rank, request);
      return true;
    case proto::Envelope::kPush:
      return take_push(rank, request);
    case proto::Envelope::kClip:
      callbacks_.clip(request.envelope.clip());
      return true;
    case proto::Envelope::kAssign:
      if (!policy_->admits(rank, request.envelope.assign().step(), inactive_)) return false;
      assign(rank, request);
      return true;
    case proto::Envelope::kCollective:
      join_collective(rank, std::move(request));
      return true;
    case proto::Envelope::kStop: {
      counts_[rank].stopped = true;
      inactive_[rank] = true;
      Message stopped;
      stopped.envelope.mutable_stopped();
      reply(rank, std::move(stopped));
      return true;
    }
    default:
      return handle_checkpoint_request(rank, request);
  }
}

bool Dispatcher::handle_checkpoint_request(int rank, Message& request) {
  if (!coordinator_) fail_not_a_request(rank);
  const proto::Envelope& envelope = request.envelope;
  Message answer;
  switch (envelope.body_case()) {
    case proto::Envelope::kClaimFolder:
      *answer.envelope.mutable_candidates() = coordinator_->claim(envelope.claim_folder());
      reply(rank, std::move(answer));
      return true;
    case proto::Envelope::kLoadCheckpoint:
      reply(rank, coordinator_->load(rank, envelope.load_checkpoint()));
      return true;
    case proto::Envelope::kPositionReport:
      coordinator_->record_position(rank, std::move(request));
      return true;
    case proto::Envelope::kPause:
      coordinator_->pause(rank, envelope.pause().reason());
      return true;
    case proto::Envelope::kWritePart: {
      const std::optional<proto::CheckpointPart> part =
          coordinator_->write_part(envelope.write_part(), policy_->is_gathering());
      if (!part) return false;
      *answer.envelope.mutable_written_part() = *part;
      reply(rank, std::move(answer));
      return true;
    }
    case proto::Envelope::kCommit:
      coordinator_->commit(rank, envelope.commit());
      return true;
    case proto::Envelope::kWrittenParts:
      coordinator_->take_written_parts(envelope.written_parts());
      return true;
    case proto::Envelope::kSaveTables:
      if (!callbacks_.save_tables) fail_not_a_request(rank);
      if (!policy_->admits(rank, envelope.save_tables().step(), inactive_)) return false;
      *answer.envelope.mutable_tables_saved() = callbacks_.save_tables(envelope.save_tables());
      reply(rank, std::move(answer));
      return true;
    default:
      fail_not_a_request(rank);
  }
}

void Dispatcher::reply(int rank, Message answer) const {
  if (coordinator_) *answer.envelope.mutable_checkpoint_status() = coordinator_->status();
  callbacks_.reply(rank, std::move(answer));
}

void Dispatcher::answer_read(int rank, const Message& request) {
  Message answer = trainers_[rank].early_rows.answer(request, callbacks_.read);
  if (request.envelope.read().has_progress()) {
    trainers_[rank].progress = request.envelope.read().progress();
    for (size_t r = 0; rank == 0 && r < trainers_.size(); ++r)
      *answer.envelope.mutable_values()->add_progress() = trainers_[r].progress;
  }
  reply(rank, std::move(answer));
}

bool Dispatcher::take_push(int rank, Message& request) {
  const proto::Push& push = request.envelope.push();
  if (trainers_[rank].may_repeat_requests && push.number() < counts_[rank].pushes) return true;
  if (!policy_->admits(rank, push.step(), inactive_)) return false;
  policy_->push(rank, std::move(request));
  ++counts_[rank].pushes;
  assignments_.note_push(rank);
  return true;
}

// What a program sets before it resumes is its initial values. Those give way to a checkpoint's,
// and to those of the running job that a trainer rejoins.
void Dispatcher::assign(int rank, const Message& request) {
  const proto::Assign& head = request.envelope.assign();
  const bool is_outdated =
      head.precedes_resume() && coordinator_ &&
      (coordinator_->has_loaded_a_checkpoint() || trainers_[rank].may_repeat_requests);
  const bool is_dense = head.pieces_size() == std::ssize(request.tensors);
  if (assignments_.note(rank, head, is_dense) && !is_outdated) callbacks_.assign(request);
  Message done;
  done.envelope.mutable_values();
  reply(rank, std::move(done));
}

void Dispatcher::join_collective(int rank, Message request) {
  if (trainers_[rank].may_repeat_requests &&
      request.envelope.collective().number() < collectives_.number()) {
    reply(rank, collectives_.repeat(rank, request));
    return;
  }
  const bool is_numbered = Collectives::is_numbered(request);
  try {
    collectives_.join(rank, std::move(request));
  } catch (const Error& error) {
    if (std::ranges::none_of(trainers_, &Trainer::may_repeat_requests)) throw;
    fail(ErrorCode::kPeerLost,
         "a trainer that rejoined is out of step, so the whole job must restart: {}", error.what());
  }
  if (is_numbered) ++counts_[rank].collectives;
  inactive_[rank] = true;
}

bool Dispatcher::release_collective() {
  if (std::ranges::count(inactive_, false) != 0 || !collectives_.is_gathering()) return false;
  assignments_.end_round();
  if (const std::optional<TableSweep> sweep = collectives_.sweep()) {
    callbacks_.sweep(*sweep);
    if (coordinator_) coordinator_->note_shrink(collectives_.number());
  }
  std::vector<Message> answers = collectives_.release(policy_->regroup());
  for (int rank = 0; rank < std::ssize(trainers_); ++rank) {
    trainers_[rank].progress.Clear();
    if (has_stopped(rank)) continue;
    inactive_[rank] = false;
    reply(rank, std::move(answers[rank]));
  }
  return true;
}

}  // namespace flotilla

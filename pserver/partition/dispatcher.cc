#include "flotilla/pserver/partition/dispatcher.h"

#include <algorithm>

#include "flotilla/pserver/protocol/payload.h"
#include "flotilla/runtime/base/fail.h"

namespace flotilla {
namespace {

// A trainer waits for the answer to all but a Push, a Clip, a PositionReport and WrittenParts, so
// it never comes near this.
constexpr size_t kMostQueuedRequests = 16;

// A slice that crashes every trainer that takes it must not go round for ever.
constexpr int kMostFruitlessTerms = 12;

[[noreturn]] void fail_not_a_request(int rank) {
  fail(ErrorCode::kBadData, "trainer {} sent a message that is not a request", rank);
}

Message empty_values() {
  Message message;
  message.envelope.mutable_values();
  return message;
}

}  // namespace

Dispatcher::Dispatcher(int trainer_count, std::unique_ptr<UpdatePolicy> policy, Callbacks callbacks,
                       std::optional<Checkpoints> checkpoints)
    : policy_(std::move(policy)),
      callbacks_(std::move(callbacks)),
      allows_rejoining_(checkpoints && checkpoints->allows_rejoining),
      has_slices_(checkpoints && checkpoints->has_slices),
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
      CheckpointCoordinator::Callbacks{answer_pause, callbacks_.on_commit}, has_slices_);
}

void Dispatcher::receive(int rank, Message request) {
  if (answer_repeat(rank, request)) return;
  Trainer& trainer = trainers_[rank];
  if (inactive_[rank] || trainer.requests.size() == kMostQueuedRequests) {
    fail(ErrorCode::kBadData, "trainer {} sent a request out of turn", rank);
  }
  if (request.envelope.has_push() && coordinator_ && !coordinator_->is_restored())
    fail(ErrorCode::kBadData, "trainer {} took a step before it resumed", rank);
  trainer.requests.push_back(std::move(request));
  advance();
}

// A slice sends a new primary all that has not been answered, of which the log may have some.
// Returns false if the request is to be handled as usual.
bool Dispatcher::answer_repeat(int rank, const Message& request) {
  const proto::Envelope& envelope = request.envelope;
  if (!envelope.has_route() || envelope.route().sequence() > trainers_[rank].sequence) return false;
  switch (envelope.body_case()) {
    case proto::Envelope::kRead:
    case proto::Envelope::kPause:
      return false;
    case proto::Envelope::kAssign:
      reply(rank, empty_values());
      return true;
    case proto::Envelope::kCollective:
      if (!inactive_[rank]) reply(rank, trainers_[rank].released);
      return true;
    default:
      return true;
  }
}

void Dispatcher::record(int rank, const Message& entry) {
  Trainer& trainer = trainers_[rank];
  trainer.sequence = std::max(trainer.sequence, entry.envelope.route().sequence());
  trainer.released = {};
  if (callbacks_.record) callbacks_.record(rank, entry);
}

void Dispatcher::begin_term(int rank, int64_t term) {
  Trainer& trainer = trainers_[rank];
  if (term <= trainer.term) return;
  Message entry;
  entry.envelope.mutable_new_term()->set_term(term);
  record(rank, entry);
  trainer.term = term;
  if (std::exchange(trainer.sequence, 0) != 0 && ++trainer.fruitless_terms > kMostFruitlessTerms) {
    fail(ErrorCode::kPeerLost, "slice {} has lost its trainer {} times without getting further",
         rank, trainer.fruitless_terms);
  }
  if (!note_loss(rank))
    fail(ErrorCode::kPeerLost, "trainer {} was lost at a point from which it cannot rejoin", rank);
}

void Dispatcher::stop(int rank) {
  if (has_stopped(rank)) return;
  Message entry;
  entry.envelope.mutable_stop();
  record(rank, entry);
  counts_[rank].stopped = true;
  inactive_[rank] = true;
  advance();
}

void Dispatcher::replay(int rank, Message entry) {
  if (entry.envelope.has_new_term()) return begin_term(rank, entry.envelope.new_term().term());
  if (entry.envelope.has_stop()) return stop(rank);
  if (entry.envelope.has_pause() && coordinator_) {
    record(rank, entry);
    return coordinator_->note_leaving(rank);
  }
  if (!handle(rank, entry))
    fail(ErrorCode::kInternal, "a replica cannot follow its primary's log for trainer {}", rank);
  settle();
}

void Dispatcher::note_primaries(int64_t own_since, int64_t latest_since) {
  if (coordinator_) coordinator_->note_primaries(own_since, latest_since);
}

bool Dispatcher::can_be_copied() const {
  return !policy_->is_gathering() && assignments_.can_be_copied() &&
         (!coordinator_ || coordinator_->has_every_report());
}

Message Dispatcher::state() const {
  Message state;
  proto::DispatcherState& head = *state.envelope.mutable_dispatcher_state();
  for (int rank = 0; rank < std::ssize(trainers_); ++rank) {
    const Trainer& trainer = trainers_[rank];
    proto::DispatcherState::Rank& saved = *head.add_ranks();
    saved.set_pushes(counts_[rank].pushes);
    saved.set_collectives(counts_[rank].collectives);
    saved.set_has_stopped(has_stopped(rank));
    saved.set_is_inactive(inactive_[rank]);
    saved.set_term(trainer.term);
    saved.set_sequence(trainer.sequence);
    saved.set_fruitless_terms(trainer.fruitless_terms);
    saved.set_step(policy_->step_of(rank));
    *saved.mutable_released() = append_message(trainer.released, state.tensors);
    trainer.step_reads.save(saved, state.tensors);
  }
  collectives_.save(state);
  assignments_.save(head);
  if (coordinator_) coordinator_->save(state);
  return state;
}

void Dispatcher::restore(const Message& state) {
  const proto::DispatcherState& head = state.envelope.dispatcher_state();
  if (head.ranks_size() != std::ssize(trainers_))
    fail(ErrorCode::kBadData, "a copy has {} trainers", head.ranks_size());
  for (int rank = 0; rank < head.ranks_size(); ++rank) {
    const proto::DispatcherState::Rank& saved = head.ranks(rank);
    Trainer& trainer = trainers_[rank];
    counts_[rank] = {saved.pushes(), saved.collectives(), saved.has_stopped()};
    inactive_[rank] = saved.is_inactive();
    trainer.term = saved.term();
    trainer.may_repeat_requests = saved.term() > 1;
    trainer.sequence = saved.sequence();
    trainer.fruitless_terms = saved.fruitless_terms();
    policy_->set_step(rank, saved.step());
    trainer.released = inner_message(saved.released(), state.tensors);
    trainer.step_reads.restore(saved, state.tensors);
  }
  collectives_.restore(state);
  assignments_.restore(head);
  if (coordinator_) coordinator_->restore(state);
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
  settle();
  for (bool moved = true; moved;) {
    moved = false;
    for (int rank = 0; rank < std::ssize(trainers_); ++rank) {
      while (handle_next(rank)) moved = true;
    }
    moved = moved || advance_checkpoint();
  }
}

// It follows each request at once, so the order of the log decides all that happens. A step comes
// before a release, so that every server reports the same clock.
void Dispatcher::settle() {
  if (policy_->settle(inactive_)) assignments_.end_round();
  release_collective();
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
  settle();
  return true;
}

// A trainer that has been lost goes through steps again that it has pushed.
bool Dispatcher::admits(int rank, int64_t step) const {
  return (trainers_[rank].may_repeat_requests && step < policy_->step_of(rank)) ||
         policy_->admits(rank, step, inactive_);
}

void Dispatcher::expect_values_of(int rank, int64_t step) const {
  if (!is_past(step)) return;
  fail(ErrorCode::kPeerLost,
       "slice {} cannot go on from step {}, since the servers no longer have its values; a slice "
       "must call set_position after every step, and after it has saved anything",
       rank, step);
}

bool Dispatcher::handle(int rank, Message& request) {
  switch (request.envelope.body_case()) {
    case proto::Envelope::kRead:
      if (!admits(rank, request.envelope.read().step())) return false;
      answer_read(rank, request);
      return true;
    case proto::Envelope::kPush:
      return take_push(rank, request);
    case proto::Envelope::kClip:
      record(rank, request);
      if (!is_past(request.envelope.clip().step())) callbacks_.clip(request.envelope.clip());
      return true;
    case proto::Envelope::kAssign:
      if (!admits(rank, request.envelope.assign().step())) return false;
      assign(rank, request);
      return true;
    case proto::Envelope::kCollective:
      join_collective(rank, std::move(request));
      return true;
    case proto::Envelope::kStop: {
      if (!request.envelope.has_route()) {
        counts_[rank].stopped = true;
        inactive_[rank] = true;
      }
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
      record(rank, request);
      coordinator_->record_position(rank, std::move(request));
      return true;
    case proto::Envelope::kPause:
      if (envelope.pause().reason() == proto::Pause::LEAVING) record(rank, request);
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
      if (!admits(rank, envelope.save_tables().step())) return false;
      expect_values_of(rank, envelope.save_tables().step());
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
  const proto::Read& read = request.envelope.read();
  if (read.has_shards()) expect_values_of(rank, read.step());
  Message answer = trainers_[rank].early_rows.answer(request, [&](const Message& plain) {
    const bool may_be_repeated = has_slices_ && is_lockstep() && read.is_for_step();
    return may_be_repeated ? read_for_step(rank, plain) : callbacks_.read(plain);
  });
  if (trainers_[rank].may_repeat_requests)
    answer.envelope.mutable_values()->set_past_collectives(collectives_.number());
  if (request.envelope.read().has_progress()) {
    trainers_[rank].progress = request.envelope.read().progress();
    for (size_t r = 0; rank == 0 && r < trainers_.size(); ++r)
      *answer.envelope.mutable_values()->add_progress() = trainers_[r].progress;
  }
  reply(rank, std::move(answer));
}

// Every replica makes such a read, so a machine can be lost with both its trainer and its server.
Message Dispatcher::read_for_step(int rank, const Message& request) {
  StepReads& step_reads = trainers_[rank].step_reads;
  const int64_t step = request.envelope.read().step();
  if (const Message* earlier = is_past(step) ? step_reads.answer_to(request) : nullptr)
    return *earlier;
  expect_values_of(rank, step);
  record(rank, request);
  Message answer = callbacks_.read(request);
  step_reads.remember(request, answer);
  return answer;
}

bool Dispatcher::take_push(int rank, Message& request) {
  const proto::Push& push = request.envelope.push();
  if (trainers_[rank].may_repeat_requests && push.number() < counts_[rank].pushes) return true;
  if (!policy_->admits(rank, push.step(), inactive_)) return false;
  record(rank, request);
  trainers_[rank].fruitless_terms = 0;
  policy_->push(rank, std::move(request));
  ++counts_[rank].pushes;
  assignments_.note_push(rank);
  return true;
}

// What a program sets before it resumes is its initial values. Those give way to a checkpoint's,
// and to those of the running job that a trainer rejoins.
void Dispatcher::assign(int rank, const Message& request) {
  const proto::Assign& head = request.envelope.assign();
  const bool may_repeat = trainers_[rank].may_repeat_requests;
  if (may_repeat && (is_past(head.step()) || head.collectives() < collectives_.number()))
    return reply(rank, empty_values());
  record(rank, request);
  const bool is_outdated =
      head.precedes_resume() && coordinator_ &&
      (coordinator_->has_loaded_a_checkpoint() || (may_repeat && coordinator_->has_reported(rank)));
  const bool is_dense = head.pieces_size() == std::ssize(request.tensors);
  if (assignments_.note(rank, head, is_dense) && !is_outdated) callbacks_.assign(request);
  reply(rank, empty_values());
}

void Dispatcher::join_collective(int rank, Message request) {
  if (trainers_[rank].may_repeat_requests &&
      request.envelope.collective().number() < collectives_.number()) {
    reply(rank, collectives_.repeat(rank, request));
    return;
  }
  record(rank, request);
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

void Dispatcher::release_collective() {
  if (std::ranges::count(inactive_, false) != 0 || !collectives_.is_gathering()) return;
  assignments_.end_round();
  if (const std::optional<TableSweep> sweep = collectives_.sweep()) {
    callbacks_.sweep(*sweep);
    if (coordinator_) coordinator_->note_shrink(collectives_.number());
  }
  std::vector<Message> answers = collectives_.release(policy_->regroup());
  for (int rank = 0; rank < std::ssize(trainers_); ++rank) {
    trainers_[rank].progress.Clear();
    if (has_stopped(rank) || collectives_.is_waiting(rank)) continue;
    inactive_[rank] = false;
    trainers_[rank].fruitless_terms = 0;
    if (callbacks_.record) trainers_[rank].released = answers[rank];
    reply(rank, std::move(answers[rank]));
  }
}

}  // namespace flotilla

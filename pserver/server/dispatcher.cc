#include "flotilla/pserver/server/dispatcher.h"

#include <algorithm>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {
namespace {

// A trainer waits for the answer to all but a Push and a Mark, so it never comes near this.
constexpr size_t kMostQueuedRequests = 16;

[[noreturn]] void fail_not_a_request(int rank) {
  fail(ErrorCode::kBadData, "trainer {} sent a message that is not a request", rank);
}

}  // namespace

Dispatcher::Dispatcher(int trainer_count, std::unique_ptr<UpdatePolicy> policy, Callbacks callbacks)
    : policy_(std::move(policy)),
      callbacks_(std::move(callbacks)),
      allows_rejoining_(callbacks_.checkpoints && callbacks_.checkpoints->allows_rejoining),
      trainers_(trainer_count),
      standings_(trainer_count),
      away_(trainer_count),
      collectives_(trainer_count, allows_rejoining_),
      cuts_(standings_, callbacks_.checkpoints.value_or(Checkpointing()).coordinate,
            [this](int rank, Message answer) { reply(rank, std::move(answer)); }) {}

void Dispatcher::receive(int rank, Message request) {
  Trainer& trainer = trainers_[rank];
  if (away_[rank] || trainer.requests.size() == kMostQueuedRequests) {
    fail(ErrorCode::kBadData, "trainer {} sent a request out of turn", rank);
  }
  trainer.requests.push_back(std::move(request));
  advance();
}

bool Dispatcher::forget(int rank) {
  if (!allows_rejoining_ || !cuts_.forget(rank)) return false;
  trainers_[rank].requests.clear();
  trainers_[rank].was_lost = true;
  collectives_.withdraw(rank);
  standings_[rank].collectives = collectives_.number();
  away_[rank] = false;
  advance();
  return true;
}

bool Dispatcher::all_stopped() const {
  return std::ranges::all_of(standings_, &RequestCounts::stopped);
}

std::vector<int> Dispatcher::awaited() const {
  std::vector<int> ranks = policy_->awaited(away_);
  if (!ranks.empty() || (!collectives_.is_gathering() && !cuts_.any_paused())) return ranks;
  for (int rank = 0; rank < std::ssize(trainers_); ++rank) {
    if (!away_[rank] && !cuts_.is_paused(rank)) ranks.push_back(rank);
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
    moved =
        moved || policy_->settle(away_) || release_collective() || cuts_.settle(away_, *policy_);
  }
}

bool Dispatcher::handle_next(int rank) {
  std::deque<Message>& requests = trainers_[rank].requests;
  if (requests.empty() || away_[rank] || cuts_.holds_back(rank) || !handle(rank, requests.front()))
    return false;
  requests.pop_front();
  return true;
}

// These return false if the request has to wait.
bool Dispatcher::handle(int rank, Message& request) {
  switch (request.envelope.body_case()) {
    case proto::Envelope::kRead:
      if (!policy_->admits(rank, request.envelope.read().step(), away_)) return false;
      answer_read(rank, request);
      return true;
    case proto::Envelope::kPush:
      return take_push(rank, request);
    case proto::Envelope::kCollective:
      join_collective(rank, std::move(request));
      return true;
    case proto::Envelope::kStop: {
      standings_[rank].stopped = true;
      away_[rank] = true;
      Message stopped;
      stopped.envelope.mutable_stopped();
      reply(rank, std::move(stopped));
      return true;
    }
    default:
      return handle_checkpointing(rank, request);
  }
}

bool Dispatcher::handle_checkpointing(int rank, Message& request) {
  const proto::Envelope& envelope = request.envelope;
  const std::optional<Checkpointing>& checkpoints = callbacks_.checkpoints;
  if (!checkpoints) fail_not_a_request(rank);
  if (envelope.has_save()) return write_part(rank, envelope.save(), *checkpoints);
  if (envelope.has_claim() || envelope.has_load()) {
    Message answer = checkpoints->restore(rank, request);
    if (const Message& mark = cuts_.mark_of(rank);
        envelope.has_load() && mark.envelope.has_mark()) {
      *answer.envelope.mutable_loaded()->mutable_mark() = mark.envelope.mark();
      answer.tensors = mark.tensors;
    }
    reply(rank, std::move(answer));
  } else if (envelope.has_mark()) {
    cuts_.take_mark(rank, std::move(request));
  } else if (envelope.has_pause()) {
    cuts_.pause(rank, envelope.pause().reason());
  } else if (envelope.has_commit()) {
    cuts_.commit(rank, envelope.commit());
  } else {
    fail_not_a_request(rank);
  }
  return true;
}

void Dispatcher::reply(int rank, Message answer) const {
  if (callbacks_.checkpoints) cuts_.add_news(*answer.envelope.mutable_news());
  callbacks_.reply(rank, std::move(answer));
}

void Dispatcher::answer_read(int rank, const Message& request) {
  Message answer = callbacks_.read(request);
  if (request.envelope.read().has_progress()) {
    trainers_[rank].progress = request.envelope.read().progress();
    for (size_t r = 0; rank == 0 && r < trainers_.size(); ++r)
      *answer.envelope.mutable_values()->add_progress() = trainers_[r].progress;
  }
  reply(rank, std::move(answer));
}

bool Dispatcher::take_push(int rank, Message& request) {
  const proto::Push& push = request.envelope.push();
  if (trainers_[rank].was_lost && push.number() < standings_[rank].pushes) return true;
  if (!policy_->admits(rank, push.step(), away_)) return false;
  policy_->push(rank, std::move(request));
  ++standings_[rank].pushes;
  return true;
}

void Dispatcher::join_collective(int rank, Message request) {
  if (trainers_[rank].was_lost && request.envelope.collective().number() < collectives_.number()) {
    reply(rank, collectives_.repeat(rank, request));
    return;
  }
  try {
    collectives_.join(rank, std::move(request));
  } catch (const Error& error) {
    if (std::ranges::none_of(trainers_, &Trainer::was_lost)) throw;
    fail(ErrorCode::kPeerLost,
         "a trainer that rejoined is out of step, so the whole job must restart: {}", error.what());
  }
  ++standings_[rank].collectives;
  away_[rank] = true;
}

bool Dispatcher::release_collective() {
  if (std::ranges::count(away_, false) != 0 || !collectives_.is_gathering()) return false;
  if (const std::optional<ShrinkOptions> options = collectives_.shrink()) {
    callbacks_.shrink(*options);
    cuts_.note_shrink(collectives_.number());
  }
  std::vector<Message> answers = collectives_.release(policy_->regroup());
  for (int rank = 0; rank < std::ssize(trainers_); ++rank) {
    trainers_[rank].progress.Clear();
    if (has_stopped(rank)) continue;
    away_[rank] = false;
    reply(rank, std::move(answers[rank]));
  }
  return true;
}

bool Dispatcher::write_part(int rank, const proto::Save& save, const Checkpointing& checkpoints) {
  if (save.pushes_size() != std::ssize(standings_))
    fail(ErrorCode::kBadData, "trainer {} counts {} trainers", rank, save.pushes_size());
  if (save.number() > last_save_) {
    bool is_whole = true;
    for (int other = 0; other < save.pushes_size(); ++other) {
      if (standings_[other].pushes >= save.pushes(other)) continue;
      if (!is_returning(other)) return false;
      is_whole = false;  // The rest went with the trainer, which server 0 holds back meanwhile.
    }
    if (policy_->is_gathering()) return false;
    last_part_ = is_whole ? checkpoints.write() : proto::CheckpointPart();
    last_save_ = save.number();
  }
  Message saved;
  *saved.envelope.mutable_saved() = last_part_;
  reply(rank, std::move(saved));
  return true;
}

}  // namespace flotilla

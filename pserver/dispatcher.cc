#include "flotilla/pserver/dispatcher.h"

#include <algorithm>

#include "flotilla/runtime/fail.h"

namespace flotilla {
namespace {

// A trainer waits for the answer to all but a Push, so it never comes near this.
constexpr size_t kMostQueuedRequests = 16;

std::string name_of(const Message& request) {
  const proto::Collective& collective = request.envelope.collective();
  switch (collective.kind()) {
    case proto::Collective::BARRIER:
      return "a barrier";
    case proto::Collective::ALL_GATHER:
      return "a gather";
    case proto::Collective::ALL_TO_ALL:
      return "an all-to-all";
    case proto::Collective::SHRINK:
      return fmt::format("a shrink with {{{}}}", collective.shrink().ShortDebugString());
    default:
      fail(ErrorCode::kBadData, "there is no collective of kind {}",
           static_cast<int>(collective.kind()));
  }
}

ShrinkOptions options_of(const proto::Collective::Shrink& shrink) {
  ShrinkOptions options{{}, shrink.min_count(), shrink.ends_period()};
  if (shrink.unseen_periods() != 0) options.unseen_periods = shrink.unseen_periods();
  return options;
}

}  // namespace

Dispatcher::Dispatcher(int trainer_count, std::unique_ptr<UpdatePolicy> policy, Callbacks callbacks)
    : policy_(std::move(policy)),
      callbacks_(std::move(callbacks)),
      trainers_(trainer_count),
      away_(trainer_count) {}

void Dispatcher::receive(int rank, Message request) {
  Trainer& trainer = trainers_[rank];
  if (away_[rank] || trainer.requests.size() == kMostQueuedRequests) {
    fail(ErrorCode::kBadData, "trainer {} sent a request out of turn", rank);
  }
  trainer.requests.push_back(std::move(request));
  for (bool moved = true; moved;) {
    moved = false;
    for (int r = 0; r < std::ssize(trainers_); ++r) {
      while (handle_next(r)) moved = true;
    }
    // A step comes before a release, so that every server reports the same clock.
    moved = moved || policy_->settle(away_) || release_collective();
  }
}

bool Dispatcher::all_stopped() const { return std::ranges::all_of(trainers_, &Trainer::stopped); }

std::vector<int> Dispatcher::awaited() const {
  std::vector<int> ranks = policy_->awaited(away_);
  if (!ranks.empty() || !first_arrival_) return ranks;
  for (int rank = 0; rank < std::ssize(trainers_); ++rank) {
    if (!away_[rank]) ranks.push_back(rank);
  }
  return ranks;
}

bool Dispatcher::handle_next(int rank) {
  Trainer& trainer = trainers_[rank];
  if (trainer.requests.empty() || away_[rank]) return false;
  Message& request = trainer.requests.front();
  switch (request.envelope.body_case()) {
    case proto::Envelope::kRead:
      if (!policy_->admits(rank, request.envelope.read().step(), away_)) return false;
      answer_read(rank, request);
      break;
    case proto::Envelope::kPush:
      if (!policy_->admits(rank, request.envelope.push().step(), away_)) return false;
      policy_->push(rank, std::move(request));
      break;
    case proto::Envelope::kCollective:
      join_collective(rank, std::move(request));
      break;
    case proto::Envelope::kStop: {
      trainer.stopped = true;
      away_[rank] = true;
      Message stopped;
      stopped.envelope.mutable_stopped();
      callbacks_.reply(rank, std::move(stopped));
      break;
    }
    default:
      fail(ErrorCode::kBadData, "trainer {} sent a message that is not a request", rank);
  }
  trainer.requests.pop_front();
  return true;
}

void Dispatcher::answer_read(int rank, const Message& request) {
  Message reply = callbacks_.read(request);
  if (request.envelope.read().has_progress()) {
    trainers_[rank].progress = request.envelope.read().progress();
    for (size_t r = 0; rank == 0 && r < trainers_.size(); ++r)
      *reply.envelope.mutable_values()->add_progress() = trainers_[r].progress;
  }
  callbacks_.reply(rank, std::move(reply));
}

void Dispatcher::join_collective(int rank, Message request) {
  const proto::Collective& collective = request.envelope.collective();
  if (collective.number() != collective_number_) {
    fail(ErrorCode::kBadData, "trainer {} is at collective {}, but the others are at {}", rank,
         collective.number(), collective_number_);
  }
  if (collective.kind() == proto::Collective::ALL_TO_ALL && !request.tensors.empty() &&
      request.tensors.size() != trainers_.size()) {
    fail(ErrorCode::kBadData, "trainer {} sent {} tensors to {} trainers", rank,
         request.tensors.size(), trainers_.size());
  }
  if (first_arrival_) {
    const Message& first = trainers_[*first_arrival_].collective;
    if (name_of(first) != name_of(request)) {
      fail(ErrorCode::kFailedPrecondition,
           "trainer {} is in {} while trainer {} is in {}; all must make the same collective calls "
           "in the same order",
           rank, name_of(request), *first_arrival_, name_of(first));
    }
  } else {
    first_arrival_ = rank;
  }
  trainers_[rank].collective = std::move(request);
  away_[rank] = true;
}

Message Dispatcher::release_for(int rank, int64_t clock) const {
  Message released;
  released.envelope.mutable_released()->set_clock(clock);
  for (const Trainer& trainer : trainers_) {
    std::span<const Tensor> given = trainer.collective.tensors;
    if (!given.empty() &&
        trainer.collective.envelope.collective().kind() == proto::Collective::ALL_TO_ALL)
      given = given.subspan(rank, 1);
    released.tensors.insert(released.tensors.end(), given.begin(), given.end());
  }
  return released;
}

bool Dispatcher::release_collective() {
  if (!first_arrival_ || std::ranges::count(away_, false) != 0) return false;
  const proto::Collective& collective = trainers_[*first_arrival_].collective.envelope.collective();
  if (collective.kind() == proto::Collective::SHRINK)
    callbacks_.shrink(options_of(collective.shrink()));
  const int64_t clock = policy_->regroup();
  for (int rank = 0; rank < std::ssize(trainers_); ++rank) {
    if (trainers_[rank].stopped) continue;
    away_[rank] = false;
    callbacks_.reply(rank, release_for(rank, clock));
  }
  for (Trainer& trainer : trainers_) {
    trainer.collective = {};
    trainer.progress.Clear();
  }
  first_arrival_.reset();
  ++collective_number_;
  return true;
}

}  // namespace flotilla

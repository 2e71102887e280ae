#include "flotilla/pserver/dispatcher.h"

#include <algorithm>

#include "flotilla/runtime/fail.h"

namespace flotilla {
namespace {

// A trainer waits for the answer to all but a Push, so it never comes near this.
constexpr size_t kMostQueuedRequests = 16;

const char* name_of(const Message& request) {
  return request.envelope.collective().kind() == proto::Collective::BARRIER ? "a barrier"
                                                                            : "a gather";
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
      callbacks_.reply(rank, callbacks_.read(request));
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

void Dispatcher::join_collective(int rank, Message request) {
  const proto::Collective& collective = request.envelope.collective();
  if (collective.number() != collective_number_) {
    fail(ErrorCode::kBadData, "trainer {} is at collective {}, but the others are at {}", rank,
         collective.number(), collective_number_);
  }
  if (first_arrival_) {
    const Message& first = trainers_[*first_arrival_].collective;
    if (first.envelope.collective().kind() != collective.kind()) {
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

bool Dispatcher::release_collective() {
  if (!first_arrival_ || std::ranges::count(away_, false) != 0) return false;
  Message released;
  released.envelope.mutable_released()->set_clock(policy_->regroup());
  for (const Trainer& trainer : trainers_) {
    const std::vector<Tensor>& given = trainer.collective.tensors;
    released.tensors.insert(released.tensors.end(), given.begin(), given.end());
  }
  for (int rank = 0; rank < std::ssize(trainers_); ++rank) {
    if (trainers_[rank].stopped) continue;
    trainers_[rank].collective = {};
    away_[rank] = false;
    callbacks_.reply(rank, released);
  }
  first_arrival_.reset();
  ++collective_number_;
  return true;
}

}  // namespace flotilla

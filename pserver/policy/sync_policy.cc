#include "flotilla/pserver/policy/sync_policy.h"

#include "flotilla/runtime/base/fail.h"

namespace flotilla {

bool SyncPolicy::admits(int rank, int64_t step, const AwayRanks& /*away*/) const {
  expect_step(rank, step, clock_ + (pushes_[rank] ? 1 : 0));
  return step == clock_;
}

void SyncPolicy::push(int rank, Message message) {
  const int program = message.envelope.push().program();
  if (senders_ == 0) first_sender_ = {rank, program};
  if (program != first_sender_.program) {
    fail(ErrorCode::kFailedPrecondition,
         "trainer {} ran program {} and trainer {} ran program {} on the same step; in sync mode, "
         "run the programs "
         "in the same order, and call barrier_worker before changing program if the trainers' "
         "steps can differ in number",
         first_sender_.rank, first_sender_.program, rank, program);
  }
  pushes_[rank] = std::move(message);
  ++senders_;
}

bool SyncPolicy::settle(const AwayRanks& away) {
  if (senders_ == 0 || !awaited(away).empty()) return false;
  std::vector<Message> step;
  for (std::optional<Message>& push : pushes_) {
    if (push) step.push_back(std::move(*push));
    push.reset();
  }
  senders_ = 0;
  apply_(step);
  ++clock_;
  return true;
}

std::vector<int> SyncPolicy::awaited(const AwayRanks& away) const {
  std::vector<int> ranks;
  for (int rank = 0; senders_ > 0 && rank < std::ssize(pushes_); ++rank) {
    if (!pushes_[rank] && !away[rank]) ranks.push_back(rank);
  }
  return ranks;
}

}  // namespace flotilla

#pragma once

#include "flotilla/pserver/policy/async_policy.h"

namespace flotilla {

// Bounded staleness: a trainer may be on a step at most `staleness` ahead of the step that the
// slowest is on. Trainers that are away do not count, and a collective puts all on the same step.
class SspPolicy : public AsyncPolicy {
 public:
  SspPolicy(int trainer_count, int64_t staleness, ApplyPushes apply)
      : AsyncPolicy(std::move(apply)), staleness_(staleness), steps_(trainer_count) {}

  bool admits(int rank, int64_t step, const AwayRanks& away) const override;
  void push(int rank, Message message) override;
  int64_t regroup() override;
  std::vector<int> awaited(const AwayRanks& away) const override;

 private:
  std::vector<int> too_far_behind(int64_t step, const AwayRanks& away) const;

  int64_t staleness_;
  std::vector<int64_t> steps_;  // The one that each trainer is on.
};

}  // namespace flotilla

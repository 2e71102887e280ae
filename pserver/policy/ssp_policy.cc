#include <algorithm>

#include "flotilla/pserver/policy/policies.h"

namespace flotilla {
namespace {

// Stale synchronous parallel updates: the server applies each Push when it arrives, but a trainer
// may be at most `staleness` steps ahead of the slowest active trainer. A collective moves every
// trainer to the step of the fastest.
class SspPolicy : public UpdatePolicy {
 public:
  SspPolicy(int trainer_count, int64_t staleness, ApplyPushes apply)
      : apply_(std::move(apply)), staleness_(staleness), steps_(trainer_count) {}

  bool admits(int rank, int64_t step, const InactiveRanks& inactive) const override {
    // A trainer that has rejoined the job repeats steps that it pushed before it was lost.
    if (step < steps_[rank]) return true;
    expect_step(rank, step, steps_[rank]);
    return ranks_too_far_behind(step, inactive).empty();
  }

  void push(int rank, Message message) override {
    ++steps_[rank];
    apply_({&message, 1});
  }

  int64_t step_of(int rank) const override { return steps_[rank]; }

  void set_step(int rank, int64_t step) override { steps_[rank] = step; }

  int64_t regroup() override {
    const int64_t highest_step = std::ranges::max(steps_);
    std::ranges::fill(steps_, highest_step);
    return highest_step;
  }

  std::vector<int> awaited(const InactiveRanks& inactive) const override {
    int64_t highest_active_step = 0;
    for (size_t rank = 0; rank < steps_.size(); ++rank) {
      if (!inactive[rank]) highest_active_step = std::max(highest_active_step, steps_[rank]);
    }
    return ranks_too_far_behind(highest_active_step, inactive);
  }

 private:
  // Returns the active trainers that must advance before any trainer may begin `step`.
  std::vector<int> ranks_too_far_behind(int64_t step, const InactiveRanks& inactive) const {
    std::vector<int> ranks;
    for (int rank = 0; rank < std::ssize(steps_); ++rank) {
      if (!inactive[rank] && step - steps_[rank] > staleness_) ranks.push_back(rank);
    }
    return ranks;
  }

  ApplyPushes apply_;
  int64_t staleness_;
  std::vector<int64_t> steps_;  // For each rank, the step that the trainer is on.
};

}  // namespace

std::unique_ptr<UpdatePolicy> make_ssp_policy(const Job& job, ApplyPushes apply) {
  return std::make_unique<SspPolicy>(job.trainer_count, job.staleness, std::move(apply));
}

}  // namespace flotilla

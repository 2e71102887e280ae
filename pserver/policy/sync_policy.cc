#include <optional>

#include "flotilla/pserver/policy/policies.h"
#include "flotilla/runtime/base/fail.h"

namespace flotilla {
namespace {

// Synchronous updates: the server applies a step once at least one trainer has pushed it, and every
// other trainer has pushed it too or is inactive. Requests for the next step wait until then. The
// Pushes are applied in rank order, so the result does not depend on the order of their arrival.
class SyncPolicy : public UpdatePolicy {
 public:
  SyncPolicy(int trainer_count, ApplyPushes apply)
      : apply_(std::move(apply)), pushes_(trainer_count) {}

  bool admits(int rank, int64_t step, const InactiveRanks& /*inactive*/) const override {
    expect_step(rank, step, step_of(rank));
    return step == current_step_;
  }

  void push(int rank, Message message) override {
    const int program = message.envelope.push().program();
    if (push_count_ == 0) first_sender_ = {rank, program};
    if (program != first_sender_.program) {
      fail(ErrorCode::kFailedPrecondition,
           "trainer {} ran program {} and trainer {} ran program {} on the same step; in sync "
           "mode, run the programs in the same order, and call barrier_worker before changing "
           "program if the trainers' steps can differ in number",
           first_sender_.rank, first_sender_.program, rank, program);
    }
    pushes_[rank] = std::move(message);
    ++push_count_;
  }

  bool settle(const InactiveRanks& inactive) override {
    if (push_count_ == 0 || !awaited(inactive).empty()) return false;
    std::vector<Message> in_rank_order;
    for (std::optional<Message>& push : pushes_) {
      if (push) in_rank_order.push_back(std::move(*push));
      push.reset();
    }
    push_count_ = 0;
    apply_(in_rank_order);
    ++current_step_;
    return true;
  }

  bool is_lockstep() const override { return true; }

  bool is_gathering() const override { return push_count_ != 0; }

  int64_t step_of(int rank) const override { return current_step_ + (pushes_[rank] ? 1 : 0); }

  void set_step(int /*rank*/, int64_t step) override { current_step_ = step; }

  int64_t applied_steps() const override { return current_step_; }

  int64_t regroup() override { return current_step_; }

  std::vector<int> awaited(const InactiveRanks& inactive) const override {
    std::vector<int> ranks;
    if (push_count_ == 0) return ranks;
    for (int rank = 0; rank < std::ssize(pushes_); ++rank) {
      if (!pushes_[rank] && !inactive[rank]) ranks.push_back(rank);
    }
    return ranks;
  }

 private:
  struct Sender {
    int rank = 0;
    int program = 0;
  };

  ApplyPushes apply_;
  int64_t current_step_ = 0;                    // The step whose Pushes are being collected.
  std::vector<std::optional<Message>> pushes_;  // For each rank, its Push for the current step.
  int push_count_ = 0;                          // How many entries of `pushes_` are set.
  Sender first_sender_;  // The later Pushes of a step must be for this sender's program.
};

}  // namespace

std::unique_ptr<UpdatePolicy> make_sync_policy(const Job& job, ApplyPushes apply) {
  return std::make_unique<SyncPolicy>(job.trainer_count, std::move(apply));
}

}  // namespace flotilla

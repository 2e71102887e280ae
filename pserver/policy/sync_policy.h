#pragma once

#include <optional>

#include "flotilla/pserver/policy/update_policy.h"

namespace flotilla {

// A step is applied when it has a sender and every other trainer has sent it too or is away.
// Gradients are combined in rank order, and the next step waits for that.
class SyncPolicy : public UpdatePolicy {
 public:
  SyncPolicy(int trainer_count, ApplyPushes apply)
      : apply_(std::move(apply)), pushes_(trainer_count) {}

  bool admits(int rank, int64_t step, const AwayRanks& away) const override;
  void push(int rank, Message message) override;
  bool settle(const AwayRanks& away) override;
  bool is_gathering() const override { return senders_ != 0; }
  int64_t regroup() override { return clock_; }
  std::vector<int> awaited(const AwayRanks& away) const override;

 private:
  ApplyPushes apply_;
  int64_t clock_ = 0;  // The step being gathered.
  int senders_ = 0;
  struct {
    int rank = 0;
    int program = 0;
  } first_sender_;
  std::vector<std::optional<Message>> pushes_;
};

}  // namespace flotilla

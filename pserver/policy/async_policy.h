#pragma once

#include "flotilla/pserver/policy/update_policy.h"

namespace flotilla {

// Applies each push as it arrives, and holds nobody back.
class AsyncPolicy : public UpdatePolicy {
 public:
  explicit AsyncPolicy(ApplyPushes apply) : apply_(std::move(apply)) {}

  bool admits(int /*rank*/, int64_t /*step*/, const AwayRanks& /*away*/) const override {
    return true;
  }
  void push(int /*rank*/, Message message) override { apply_({&message, 1}); }
  bool settle(const AwayRanks& /*away*/) override { return false; }
  int64_t regroup() override { return 0; }
  std::vector<int> awaited(const AwayRanks& /*away*/) const override { return {}; }

 private:
  ApplyPushes apply_;
};

}  // namespace flotilla

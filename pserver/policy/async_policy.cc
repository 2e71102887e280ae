#include "flotilla/pserver/policy/policies.h"

namespace flotilla {
namespace {

// Asynchronous updates: the server applies each Push when it arrives, and never makes a trainer
// wait. It does not count the trainers' steps.
class AsyncPolicy : public UpdatePolicy {
 public:
  explicit AsyncPolicy(ApplyPushes apply) : apply_(std::move(apply)) {}

  bool admits(int /*rank*/, int64_t /*step*/, const InactiveRanks& /*inactive*/) const override {
    return true;
  }

  void push(int /*rank*/, Message message) override { apply_({&message, 1}); }

  int64_t regroup() override { return 0; }

  std::vector<int> awaited(const InactiveRanks& /*inactive*/) const override { return {}; }

 private:
  ApplyPushes apply_;
};

}  // namespace

std::unique_ptr<UpdatePolicy> make_async_policy(const Job& /*job*/, ApplyPushes apply) {
  return std::make_unique<AsyncPolicy>(std::move(apply));
}

}  // namespace flotilla

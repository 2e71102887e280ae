// Sums the gradients of `merge_steps` steps, and over a network pushes them behind the next
// step's read. Dense parameters are read once for each such group of steps.
#include "flotilla/runtime/cpu/value_adder.h"
#include "flotilla/trainer/parameters/grpc/step_exchange.h"

namespace flotilla {
namespace {

class AsyncExchange : public StepExchange {
 public:
  AsyncExchange(Communicator& servers, int64_t merge_steps)
      : StepExchange(servers), merge_steps_(merge_steps) {}

  void read(std::span<const DenseRead> dense, std::span<const RowsRead> lookups) override {
    if (merged_.batches != 0) dense = {};
    if (!dense.empty() || !lookups.empty()) servers().read_for_step(dense, lookups);
  }

  void read_ahead(std::span<const DenseRead> dense, std::span<const RowsRead> lookups) override {
    if (merged_.batches + 1 != merge_steps_) dense = {};
    if (!dense.empty() || !lookups.empty()) servers().read_ahead(dense, lookups);
  }

  void finish_step(const StepResult& result) override {
    if (merged_.batches == 0) merged_ = {result.program, result.gradients, 0, 0};
    sums_.resize(result.gradients.size());
    for (size_t i = 0; i < sums_.size(); ++i) {
      const Value so_far = std::exchange(sums_[i], {});
      std::vector<ValueAdder::Term> terms = {{result.gradients[i].value, 1}};
      if (merged_.batches != 0) terms.push_back({&so_far, 1});
      adder_.add(terms, sums_[i]);
      merged_.gradients[i].value = &sums_[i];
    }
    merged_.examples += result.examples;
    if (++merged_.batches == merge_steps_) push_merged();
  }

  bool is_between_pushes() const override { return merged_.batches == 0; }

  void flush() override {
    if (merged_.batches != 0) push_merged();
    servers().send_held_push();
  }

 private:
  // Each update that a step misses costs quality. Servers on this machine answer so soon that the
  // next read can wait for this one.
  void push_merged() {
    servers().push_later(std::exchange(merged_, {.batches = 0}));
    if (servers().shares_memory_with_all()) servers().send_held_push();
  }

  int64_t merge_steps_;
  StepResult merged_{.batches = 0};
  std::vector<Value> sums_;
  ValueAdder adder_;
};

}  // namespace

std::unique_ptr<StepExchange> make_async_exchange(Communicator& servers, int64_t merge_steps) {
  return std::make_unique<AsyncExchange>(servers, merge_steps);
}

}  // namespace flotilla

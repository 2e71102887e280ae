// A training loop of one's own that survives crashes and pre-emption, alone or as a cluster:
//
//   flotilla launch --server-num 2 --worker-num 2 -- build/bin/resumable 5000
//
// Kill any of its processes, or stop it and run it again. It prints the same digits in the end.
// With a number of slices and of replicas, it needs no restart, and any number of trainers will do:
//
//   flotilla launch --server-num 2 --worker-num 3 -- build/bin/resumable 5000 4 2
#include <flotilla/flotilla.h>

#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstdlib>

namespace fl = flotilla;

namespace {

constexpr int64_t kBatch = 16;

// While it lives, SIGTERM asks for a last checkpoint.
class TerminationHandler {
 public:
  explicit TerminationHandler(fl::Fleet& fleet) {
    target = &fleet;
    std::signal(SIGTERM, [](int) { target->preempt(); });
  }
  ~TerminationHandler() { std::signal(SIGTERM, SIG_DFL); }

 private:
  static inline fl::Fleet* target = nullptr;
};

// A step's rows depend on its number alone, so a resumed job sees the same ones.
fl::Feed batch_for(int64_t step, int rank) {
  std::vector<float> x(kBatch);
  std::vector<float> y(kBatch);
  for (int64_t i = 0; i < kBatch; ++i) {
    x[i] = static_cast<float>(std::sin(static_cast<double>(step * kBatch + i) + 0.5 * rank));
    y[i] = x[i] * x[i];
  }
  return {{"x", fl::Tensor::from({kBatch, 1}, x)}, {"y", fl::Tensor::from({kBatch, 1}, y)}};
}

void train(fl::Fleet& fleet, int64_t steps, const fl::DistributedStrategy& strategy) {
  const fl::Variable x = fl::layers::data("x", {-1, 1}, fl::kFloat32);
  const fl::Variable hidden = fl::layers::dropout(fl::layers::fc(x, 64, {.act = "relu"}), 0.1);
  const fl::Variable loss = fl::layers::mean(fl::layers::square_error_cost(
      fl::layers::fc(hidden, 1), fl::layers::data("y", {-1, 1}, fl::kFloat32)));
  const fl::Program test = fl::default_main_program().clone(true);
  fleet.distributed_optimizer(fl::Adam({.learning_rate = 0.01}), strategy).minimize(loss);
  fleet.keep_checkpoints({.folder = "checkpoints", .every_steps = 500});

  if (fleet.is_server()) {
    fleet.init_server();
    fleet.run_server();
    return;
  }
  fleet.run_slices([&](fl::Fleet& slice) {
    slice.init_worker();
    fl::Executor executor;
    for (fl::Position at = slice.resume().value_or(fl::Position()); at.rows < steps * kBatch;) {
      executor.run(slice.main_program(), batch_for(at.rows / kBatch, slice.worker_index()));
      at.rows += kBatch;
      slice.set_position(at);
    }
    slice.barrier_worker();
    if (slice.is_first_worker())
      std::printf("held-out error %.9g\n", executor.run(test, batch_for(-1, 0), {loss})[0].item());
    slice.stop_worker();
  });
}

}  // namespace

int main(int count, char** arguments) try {
  fl::Fleet fleet;
  const TerminationHandler handler(fleet);
  fleet.init();
  const auto number = [&](int position, int usual) {
    return count > position ? static_cast<int>(std::strtol(arguments[position], nullptr, 10))
                            : usual;
  };
  train(fleet, number(1, 5000), {.slices = number(2, 0), .replicas = number(3, 1)});
  return 0;
} catch (const fl::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return error.code() == fl::ErrorCode::kPeerLost ? 75 : 1;
}

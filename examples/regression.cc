// A dense regression in float64, on several threads in each trainer. Run it alone, or as a cluster:
//
//   CPU_NUM=2 flotilla launch --server-num 2 --worker-num 2 -- build/bin/regression [SAVED_FOLDER]
//
// It saves its state in "regression-state". Given that folder, it goes on from there.
#include <flotilla/flotilla.h>

#include <cmath>
#include <iostream>
#include <random>

namespace fl = flotilla;

namespace {

// y = sin(3 a) + a b
fl::Feed make_batch(std::mt19937& random, int64_t size) {
  std::uniform_real_distribution<double> draw(-1, 1);
  std::vector<double> x;
  std::vector<double> y;
  for (int64_t row = 0; row < size; ++row) {
    const double a = x.emplace_back(draw(random));
    const double b = x.emplace_back(draw(random));
    y.push_back(std::sin(3 * a) + a * b);
  }
  return {{"x", fl::Tensor::from({size, 2}, x)}, {"y", fl::Tensor::from({size, 1}, y)}};
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string saved = argc > 1 ? argv[1] : "";
  fl::Fleet fleet;
  fleet.init();

  auto x = fl::layers::data("x", {-1, 2}, fl::kFloat64);
  auto y = fl::layers::data("y", {-1, 1}, fl::kFloat64);
  auto hidden = fl::layers::fc(fl::layers::fc(x, 32, {.act = "tanh"}), 32, {.act = "tanh"});
  auto guess = fl::layers::fc(hidden, 1);
  auto loss = fl::layers::mean(fl::layers::square_error_cost(guess, y));
  const fl::Program test_program = fl::default_main_program().clone(/*for_test=*/true);

  const fl::Adam adam({.learning_rate = fl::exponential_decay(0.02, 300, 0.5),
                       .regularization = {.l2 = 1e-6},
                       .grad_clip = {.max_value = 1}});
  fleet.distributed_optimizer(adam).minimize(loss);
  if (fleet.is_server()) {
    fleet.init_server(saved);
    fleet.run_server();
    return 0;
  }
  fleet.init_worker();
  if (!saved.empty()) fleet.load_persistables(saved);  // With no servers, this loads everything.

  fl::ParallelExecutor trainer({.main_program = fleet.main_program()});
  fl::ParallelExecutor tester({.main_program = test_program, .share_vars_from = &trainer});
  const auto report = [&](const char* when) {
    constexpr int kRows = 500;
    std::mt19937 held_out(1000 + fleet.worker_index());
    const double mean = tester.run({loss}, make_batch(held_out, kRows))[0].item();
    const double rmse = fl::metrics::rmse(fleet, mean * kRows, kRows);
    std::cout << "RMSE " << when << ": " << rmse << '\n';
  };

  report("before");
  std::mt19937 random(fleet.worker_index());
  for (int step = 0; step < 1000; ++step) trainer.run({}, make_batch(random, 64));
  fleet.barrier_worker();
  report("after");
  if (fleet.is_first_worker()) fleet.save_persistables("regression-state");
  fleet.stop_worker();
  return 0;
} catch (const fl::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

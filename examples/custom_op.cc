// Adds the Huber loss as an op, and fits a line through data with wild outliers. It runs alone or
// under `flotilla launch`.
#include <flotilla/flotilla.h>

#include <algorithm>
#include <iostream>
#include <random>

namespace fl = flotilla;

namespace {

// Out = r^2 / 2 while |r| <= delta, and grows in a straight line beyond that.
void register_huber() {
  fl::register_op({
      .type = "huber",
      .shape_rule = [](fl::ShapeRuleContext& op) { op.set_output_like("Out", "X"); },
      .gradient_maker = [](fl::GradientMakerContext& op) -> std::vector<fl::OpDesc> {
        return {{.type = "huber_grad",
                 .inputs = {{"X", {op.input("X")}}, {"Out@GRAD", {op.output_gradient("Out")}}},
                 .outputs = {{"X@GRAD", {op.input_gradient("X")}}},
                 .attrs = op.op().attrs}};
      },
      .kernel =
          [](fl::CpuKernelContext& op) {
            const auto delta = static_cast<float>(op.attr<double>("delta"));
            const std::span<const float> r = op.input<float>("X");
            const std::span<float> out = op.output<float>("Out");
            for (size_t i = 0; i < r.size(); ++i) {
              const float slope = std::clamp(r[i], -delta, delta);
              out[i] = slope * (r[i] - slope / 2);
            }
          },
  });
  fl::register_op({
      .type = "huber_grad",
      .shape_rule = [](fl::ShapeRuleContext& op) { op.set_output_like("X@GRAD", "X"); },
      .kernel =
          [](fl::CpuKernelContext& op) {
            const auto delta = static_cast<float>(op.attr<double>("delta"));
            const std::span<const float> r = op.input<float>("X");
            const std::span<const float> d_out = op.input<float>("Out@GRAD");
            const std::span<float> d_r = op.output<float>("X@GRAD");
            for (size_t i = 0; i < r.size(); ++i)
              d_r[i] = d_out[i] * std::clamp(r[i], -delta, delta);
          },
  });
}

// y = 3 x + 1, but one y in twenty is 100 too high.
fl::Feed make_batch(std::mt19937& random, int64_t size) {
  std::vector<float> x(size);
  std::vector<float> y(size);
  for (int64_t i = 0; i < size; ++i) {
    x[i] = std::uniform_real_distribution<float>(-1, 1)(random);
    y[i] = 3 * x[i] + (random() % 20 == 0 ? 101.0F : 1.0F);
  }
  return {{"x", fl::Tensor::from({size, 1}, x)}, {"y", fl::Tensor::from({size, 1}, y)}};
}

}  // namespace

int main() try {
  register_huber();
  fl::Fleet fleet;
  fleet.init();
  auto guess = fl::layers::fc(fl::layers::data("x", {-1, 1}), 1,
                              {.param_attr = {"slope"}, .bias_attr = {"intercept"}});
  auto residual = fl::layers::elementwise_sub(guess, fl::layers::data("y", {-1, 1}));
  auto loss =
      fl::layers::mean(fl::layers::custom("huber", {{"X", {residual}}}, {{"delta", 0.1}})[0]);
  fleet.distributed_optimizer(fl::Momentum({.learning_rate = 0.1})).minimize(loss);
  if (fleet.is_server()) {
    fleet.init_server();
    fleet.run_server();
    return 0;
  }

  fleet.init_worker();
  fl::Executor exe;
  std::mt19937 random(fleet.worker_index());
  for (int step = 0; step < 500; ++step) exe.run(fleet.main_program(), make_batch(random, 64));
  fleet.stop_worker();
  std::cout << "slope: " << fl::global_scope().get("slope").item() << '\n'
            << "intercept: " << fl::global_scope().get("intercept").item() << '\n';
  return 0;
} catch (const fl::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

// The dropout op, and the increment op that counts its steps so that each step has a new mask.
#include "flotilla/ops/support/define_op.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/random.h"

namespace flotilla {
namespace {

void expect_step_counter(const ShapeContext& context, std::string_view slot) {
  const VarDesc& step = context.input(slot);
  expect_var(step.dtype == kInt64 && step.shape == Shape{1}, step, "one int64");
}

void infer_increment(ShapeContext& context) {
  expect_step_counter(context, "X");
  context.set_output_in_place("Out", "X");
}

// Adds 1 to a counter, unless the program is a copy for testing.
struct IncrementKernel : Kernel {
  explicit IncrementKernel(const KernelContext& context)
      : count(context.output("Out")), is_test(attr(context.op, "is_test", false)) {}

  void run() override {
    if (!is_test) ++count.mutable_values<int64_t>()[0];
  }

  Tensor& count;
  bool is_test;
};

void check_probability(double probability) {
  if (!(probability >= 0 && probability <= 1))
    fail_argument("dropout's probability of {} is not from 0 to 1", probability);
}

void infer_dropout(ShapeContext& context) {
  expect_step_counter(context, "Step");
  check_probability(attr<double>(context.op(), "dropout_prob"));
  context.set_output("Out", context.float_input("X"));
  context.set_output("Mask", context.float_input("X"));
}

std::vector<OpDesc> dropout_gradient(const GradientContext& context) {
  return {{"elementwise_mul",
           {{"X", context.output_gradients("Out")}, {"Y", context.op.outputs.at("Mask")}},
           {{"Out", context.input_gradients("X")}}}};
}

// The output Mask holds the number that each element was multiplied by, for the backward pass.
template <typename Device, typename T>
struct DropoutKernel : Kernel {
  explicit DropoutKernel(const KernelContext& context)
      : x(context.input("X")),
        step(context.input("Step")),
        out(context.output("Out")),
        mask(context.output("Mask")),
        random(hash_text(name_in(context.op.outputs, "Out"), context.program.random_seed())),
        probability(attr<double>(context.op, "dropout_prob")) {
    const bool upscale =
        attr<std::string>(context.op, "dropout_implementation", "") == "upscale_in_train";
    if (attr(context.op, "is_test", false)) {
      factor = upscale ? 1 : 1 - probability;
      probability = 0;
    } else if (upscale && probability < 1) {
      factor = 1 / (1 - probability);
    }
  }

  void run() override {
    const T* from = data<T>(x);
    T* to = overwrite_like<T>(out, x);
    T* kept = overwrite_like<T>(mask, x);
    const Random draws = random.fork(step.values<int64_t>()[0]);
    Device::for_each(x.size(), [=, p = probability,
                                multiplier = static_cast<T>(factor)] FLOTILLA_DEVICE(int64_t i) {
      kept[i] = draws.uniform(i) < p ? T{0} : multiplier;
      to[i] = from[i] * kept[i];
    });
  }

  const Tensor& x;
  const Tensor& step;
  Tensor& out;
  Tensor& mask;
  Random random;
  double probability;
  double factor = 1;  // Multiplies the elements that are kept.
};

}  // namespace

void register_dropout_ops(TargetRegistry& registry) {
  registry.add({.type = "increment",
                .infer = infer_increment,
                .kernel = make_kernel<IncrementKernel>,
                .in_place = true,
                .on_host = true});
  registry.add({.type = "dropout",
                .infer = infer_dropout,
                .gradient = dropout_gradient,
                .kernel = float_kernel<DropoutKernel>});
}

#ifndef FLOTILLA_OTHER_DEVICE
Variable layers::dropout(const Variable& x, double probability, const DropoutOptions& options) {
  // The shape rule checks this too, but only after the counter has been added to both programs.
  check_probability(probability);
  reserve_stored_name("dropout_step");
  const VarDesc counter{.name = layer_name("dropout_step"), .dtype = kInt64, .shape = {1}};
  const Variable step = declare_state(default_main_program(), default_startup_program(), counter, 0,
                                      OpRole::kForward);
  step.block().append_op(
      {"increment", {{"X", {step.name()}}}, {{"Out", {step.name()}}}, {{"is_test", false}}});
  const std::string implementation =
      options.upscale_in_train ? "upscale_in_train" : "downgrade_in_infer";
  return append_layer("dropout", {{"X", {x}}, {"Step", {step}}},
                      {{"dropout_prob", probability},
                       {"dropout_implementation", implementation},
                       {"is_test", false}},
                      {"Out", "Mask"})
      .front();
}
#endif

}  // namespace flotilla

// The learning rate schedules, and the learning_rate op, which computes a step's rate and counts
// the step.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "flotilla/ops/optimizers/optimizer_spec.h"
#include "flotilla/ops/support/define_op.h"

namespace flotilla {
namespace {

// Computes the rate of step t.
using RateFormula = std::function<double(double t)>;

// Returns the schedule without its warm-up. The attribute "factor" is the decay rate of the first
// three kinds below, the power of "polynomial", the d_model of "noam" and the epochs of "cosine".
RateFormula decay_formula(const OpDesc& op) {
  const auto kind = attr<std::string>(op, "schedule");
  if (kind == "piecewise") {
    return [boundaries = attr<Shape>(op, "boundaries"),
            values = attr<std::vector<double>>(op, "values")](double t) {
      const size_t passed =
          std::ranges::upper_bound(boundaries, static_cast<int64_t>(t)) - boundaries.begin();
      if (passed >= values.size()) fail_argument("the schedule has too few values");
      return values[passed];
    };
  }
  const double rate = attr<double>(op, "rate");
  if (kind == "constant") return [=](double) { return rate; };
  const double steps = attr<double>(op, "steps");
  const double factor = attr<double>(op, "factor");
  const auto x = [=, stairs = attr(op, "staircase", false)](double t) {
    return stairs ? std::floor(t / steps) : t / steps;
  };
  if (kind == "exponential") return [=](double t) { return rate * std::pow(factor, x(t)); };
  if (kind == "natural_exp") return [=](double t) { return rate * std::exp(-factor * x(t)); };
  if (kind == "inverse_time") return [=](double t) { return rate / (1 + factor * x(t)); };
  if (kind == "polynomial") {
    return [=, end = attr<double>(op, "end_rate")](double t) {
      return (rate - end) * std::pow(1 - std::min(x(t), 1.0), factor) + end;
    };
  }
  if (kind == "noam") {
    return [=](double t) {
      return rate / std::sqrt(factor) *
             std::min(1 / std::sqrt(t + 1), (t + 1) * std::pow(steps, -1.5));
    };
  }
  if (kind != "cosine") fail_argument("there is no schedule {}", quote(kind));
  return [=](double t) {
    return rate * (std::cos(std::numbers::pi * std::min(x(t) / factor, 1.0)) + 1) / 2;
  };
}

// Returns the whole schedule, with its warm-up if it has one.
RateFormula formula_of(const OpDesc& op) {
  return [decay = decay_formula(op), steps = attr(op, "warmup_steps", 0.0),
          start = attr(op, "warmup_start", 0.0), end = attr(op, "warmup_end", 0.0)](double t) {
    return t < steps ? start + (end - start) * t / steps : decay(t);
  };
}

// Checks the numbers that most schedules share, and adds them to the attributes in `more`.
LearningRate make_schedule(const std::string& kind, double rate, int64_t steps, double factor,
                           Attributes more) {
  expect_option("learning_rate", rate, 0);
  expect_option("a schedule's number of steps", static_cast<double>(steps), 1);
  expect_option("a schedule's factor", factor, kind == "noam" || kind == "cosine" ? 1 : 0);
  more.insert({{"schedule", kind}, {"rate", rate}, {"steps", steps}, {"factor", factor}});
  return LearningRateAccess::make(std::move(more));
}

void infer_learning_rate(ShapeContext& context) {
  const VarDesc& step = context.input("Step");
  expect_var(step.dtype == kInt64 && step.shape == Shape{1}, step, "one int64");
  context.set_output_in_place("StepOut", "Step");
  context.set_output(
      "Out", {.dtype = parse_dtype(attr<std::string>(context.op(), "dtype")), .shape = {1}});
}

template <typename Device, typename T>
struct LearningRateKernel : Kernel {
  explicit LearningRateKernel(const KernelContext& context)
      : step(context.output("StepOut")),
        out(context.output("Out")),
        formula(formula_of(context.op)) {}

  void run() override {
    const int64_t t = step.mutable_values<int64_t>()[0]++;
    *overwrite<T>(out, {1}) = static_cast<T>(formula(static_cast<double>(t)));
  }

  Tensor& step;
  Tensor& out;
  RateFormula formula;
};

}  // namespace

void register_learning_rate_host_op(OpRegistry& registry) {
  registry.add({.type = "learning_rate",
                .infer = infer_learning_rate,
                .kernel = float_kernel<LearningRateKernel>,
                .in_place = true,
                .on_host = true});
}

LearningRate::LearningRate(double constant)
    : schedule_{{"schedule", std::string("constant")}, {"rate", constant}} {
  expect_option("learning_rate", constant, 0);
}

double LearningRate::at(int64_t step) const {
  return formula_of({.attrs = schedule_})(static_cast<double>(step));
}

LearningRate stored_rate(double initial_rate) {
  Attributes schedule = LearningRateAccess::schedule(initial_rate);
  schedule["is_stored"] = true;
  return LearningRateAccess::make(std::move(schedule));
}

LearningRate exponential_decay(double rate, int64_t decay_steps, double decay_rate,
                               bool staircase) {
  return make_schedule("exponential", rate, decay_steps, decay_rate, {{"staircase", staircase}});
}

LearningRate natural_exp_decay(double rate, int64_t decay_steps, double decay_rate,
                               bool staircase) {
  return make_schedule("natural_exp", rate, decay_steps, decay_rate, {{"staircase", staircase}});
}

LearningRate inverse_time_decay(double rate, int64_t decay_steps, double decay_rate,
                                bool staircase) {
  return make_schedule("inverse_time", rate, decay_steps, decay_rate, {{"staircase", staircase}});
}

LearningRate polynomial_decay(double rate, int64_t decay_steps, double end_rate, double power) {
  expect_option("end_rate", end_rate, 0);
  return make_schedule("polynomial", rate, decay_steps, power, {{"end_rate", end_rate}});
}

LearningRate piecewise_decay(const std::vector<int64_t>& boundaries,
                             const std::vector<double>& values) {
  if (values.size() != boundaries.size() + 1 || !std::ranges::is_sorted(boundaries)) {
    fail_argument(
        "piecewise_decay needs rising boundaries and one more value than those, but has {} and {} "
        "values",
        shape_text(boundaries), values.size());
  }
  for (const double value : values) expect_option("learning_rate", value, 0);
  return LearningRateAccess::make(
      {{"schedule", std::string("piecewise")}, {"boundaries", boundaries}, {"values", values}});
}

LearningRate noam_decay(int64_t d_model, int64_t warmup_steps, double rate) {
  return make_schedule("noam", rate, warmup_steps, static_cast<double>(d_model), {});
}

LearningRate cosine_decay(double rate, int64_t steps_each_epoch, int64_t epochs) {
  return make_schedule("cosine", rate, steps_each_epoch, static_cast<double>(epochs),
                       {{"staircase", true}});
}

LearningRate linear_lr_warmup(const LearningRate& after, int64_t warmup_steps, double start_rate,
                              double end_rate) {
  expect_option("warmup_steps", static_cast<double>(warmup_steps), 0);
  expect_option("start_rate", start_rate, 0);
  expect_option("end_rate", end_rate, 0);
  Attributes attrs = LearningRateAccess::schedule(after);
  if (attrs.contains("warmup_steps")) fail_argument("the schedule already has a warm-up");
  attrs.insert(
      {{"warmup_steps", warmup_steps}, {"warmup_start", start_rate}, {"warmup_end", end_rate}});
  return LearningRateAccess::make(std::move(attrs));
}

}  // namespace flotilla

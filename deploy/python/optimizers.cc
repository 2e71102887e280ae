// Binds the optimizers and the schedules of their rates.
#include "flotilla/deploy/python/optimizers.h"

namespace flotilla::python {
namespace {

using GivenRate = std::variant<double, LearningRate>;

LearningRate rate_of(const GivenRate& given) {
  return std::visit([](const auto& rate) { return LearningRate(rate); }, given);
}

void bind_schedules(nb::module_& module) {
  nb::class_<LearningRate>(module, "LearningRate",
                           "A schedule, which an optimizer takes in place of a number.")
      .def("at", &LearningRate::at, "step"_a, "Returns the rate of this update, counting from 0.");
  for (const auto& [name, schedule, doc] :
       {std::tuple("exponential_decay", &exponential_decay,
                   "The rate is rate * decay_rate ** (step / decay_steps)."),
        {"natural_exp_decay", natural_exp_decay,
         "The rate is rate * exp(-decay_rate * step / decay_steps)."},
        {"inverse_time_decay", inverse_time_decay,
         "The rate is rate / (1 + decay_rate * step / decay_steps)."}})
    module.def(name, schedule, "rate"_a, "decay_steps"_a, "decay_rate"_a, "staircase"_a = false,
               doc);
  module.def("stored_rate", stored_rate, "initial_rate"_a,
             "The rate is the scope's \"learning_rate_0\", which stays the same until you set it.");
  module.def("polynomial_decay", polynomial_decay, "rate"_a, "decay_steps"_a, "end_rate"_a = 1e-4,
             "power"_a = 1.0, "The rate falls to end_rate in decay_steps, and stays there.");
  module.def("piecewise_decay", piecewise_decay, "boundaries"_a, "values"_a,
             "The rate takes the next of the values at each boundary.");
  module.def("noam_decay", noam_decay, "d_model"_a, "warmup_steps"_a, "rate"_a = 1.0,
             "The rate rises linearly, and then falls with the square root of the step.");
  module.def("cosine_decay", cosine_decay, "rate"_a, "steps_each_epoch"_a, "epochs"_a,
             "The rate falls to 0 along half a cosine, epoch by epoch.");
  module.def(
      "linear_lr_warmup",
      [](const GivenRate& after, int64_t warmup_steps, double start_rate, double end_rate) {
        return linear_lr_warmup(rate_of(after), warmup_steps, start_rate, end_rate);
      },
      "after"_a, "warmup_steps"_a, "start_rate"_a, "end_rate"_a,
      "The rate moves linearly for warmup_steps, and then is that of `after`.");
}

// Most optimizers' options are a rate, then its `Own` settings, and then the same two others.
template <typename Rule, typename Options, typename... Own>
void bind_rule(nb::module_& module, const char* name, const char* doc,
               const auto&... own_keywords) {
  nb::class_<Rule, Optimizer>(module, name, doc)
      .def(
          "__init__",
          [](Rule* self, const GivenRate& rate, Own... own,
             const std::optional<Regularizer>& regularization,
             const std::optional<GradientClip>& grad_clip) {
            new (self) Rule(Options{rate_of(rate), own..., regularization.value_or(Regularizer()),
                                    grad_clip.value_or(GradientClip())});
          },
          "learning_rate"_a = Options().learning_rate.at(0), nb::kw_only(), own_keywords...,
          "regularization"_a = nb::none(), "grad_clip"_a = nb::none());
}

void bind_accessor(nb::module_& module) {
  const RowRule usual;
  nb::class_<RowRule>(module, "RowRule",
                      "Is sgd, adagrad, std_adagrad or adam, as a CtrAccessor applies it to a row.")
      .def(nb::init<std::string, double, double, double, double, double, double, double>(),
           "name"_a = usual.name, nb::kw_only(), "learning_rate"_a = usual.learning_rate,
           "initial_g2sum"_a = usual.initial_g2sum, "beta1"_a = usual.beta1,
           "beta2"_a = usual.beta2, "epsilon"_a = usual.epsilon, "min_weight"_a = usual.min_weight,
           "max_weight"_a = usual.max_weight);
  nb::class_<CtrAccessor, Optimizer>(
      module, "CtrAccessor", "Trains tables as Paddle's servers do, and counts shows and clicks.")
      .def(
          "__init__",
          [](CtrAccessor* self, const std::optional<RowRule>& embed,
             const std::optional<RowRule>& embedx, double embedx_threshold,
             const std::optional<RowScore>& score, std::optional<double> initial_range) {
            new (self) CtrAccessor({embed.value_or(RowRule()), embedx.value_or(RowRule()),
                                    embedx_threshold, score.value_or(RowScore()), initial_range});
          },
          nb::kw_only(), "embed"_a = nb::none(), "embedx"_a = nb::none(),
          "embedx_threshold"_a = 0.0, "score"_a = nb::none(), "initial_range"_a = nb::none());
}

}  // namespace

GradientPairs pairs_of(const std::vector<ParameterGradient>& gradients) {
  GradientPairs pairs;
  for (const auto& [parameter, gradient] : gradients) pairs.emplace_back(parameter, gradient);
  return pairs;
}

std::vector<ParameterGradient> gradients_of(const GradientPairs& pairs) {
  std::vector<ParameterGradient> gradients;
  for (const auto& [parameter, gradient] : pairs) gradients.push_back({parameter, gradient});
  return gradients;
}

void bind_optimizers(nb::module_& module) {
  using Limit = std::optional<double>;
  bind_schedules(module);
  module.def(
      "backward", [](const Variable& loss) { return pairs_of(backward(loss)); }, "loss"_a,
      "Appends the ops of the loss's gradients. Returns each parameter with its gradient.");
  nb::class_<GradientClip>(module, "GradientClip", "Limits gradients by norm, and then by value.")
      .def(nb::init<Limit, Limit, Limit, Limit>(), nb::kw_only(), "global_norm"_a = nb::none(),
           "norm"_a = nb::none(), "max_value"_a = nb::none(), "min_value"_a = nb::none());
  nb::class_<Optimizer> optimizer(module, "Optimizer", "The base of the optimizers.");
  bind_minimizing(optimizer);
  optimizer.def(
      "with_tables", &Optimizer::with_tables, "for_tables"_a, "names"_a = nb::tuple(),
      "Returns an optimizer that is that one for the named tables, or for all, and else this one.");

  bind_rule<SGD, SGDOptions>(module, "SGD", "Stochastic gradient descent.");
  bind_rule<Momentum, MomentumOptions, double, bool>(
      module, "Momentum", "Gradient descent with a velocity for each weight.",
      "momentum"_a = MomentumOptions().momentum, "use_nesterov"_a = false);
  bind_rule<Adagrad, AdagradOptions, double, double>(
      module, "Adagrad", "Divides each step by the root of the weight's summed squared gradients.",
      "epsilon"_a = AdagradOptions().epsilon, "initial_accumulator_value"_a = 0.0);
  nb::class_<Adam, Optimizer>(module, "Adam",
                              "Steps by moving averages of each gradient and its square.")
      .def(
          "__init__",
          [](Adam* self, const GivenRate& rate, double beta1, double beta2, double epsilon,
             const std::optional<Regularizer>& regularization,
             const std::optional<GradientClip>& grad_clip, bool scale_epsilon, bool lazy_mode) {
            new (self)
                Adam({rate_of(rate), beta1, beta2, epsilon, regularization.value_or(Regularizer()),
                      grad_clip.value_or(GradientClip()), scale_epsilon, lazy_mode});
          },
          "learning_rate"_a = AdamOptions().learning_rate.at(0), nb::kw_only(),
          "beta1"_a = AdamOptions().beta1, "beta2"_a = AdamOptions().beta2,
          "epsilon"_a = AdamOptions().epsilon, "regularization"_a = nb::none(),
          "grad_clip"_a = nb::none(), "scale_epsilon"_a = false, "lazy_mode"_a = true);
  bind_accessor(module);
  bind_rule<Ftrl, FtrlOptions, double, double, double>(
      module, "Ftrl", "Follow-the-regularised-leader, whose l1 sets weights to exactly 0.",
      "l1"_a = 0.0, "l2"_a = 0.0, "lr_power"_a = FtrlOptions().lr_power);
}

}  // namespace flotilla::python

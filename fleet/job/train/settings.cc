#include "flotilla/fleet/job/train/settings.h"

#include <algorithm>
#include <array>

#include "flotilla/fleet/job/output/output_folder.h"
#include "flotilla/fleet/rendezvous/layout.h"
#include "flotilla/pserver/policy/policies.h"
#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/text.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/formats/file_format.h"
#include "flotilla/trainer/models/ready_model.h"
#include "flotilla/trainer/paddle/saved_files.h"

namespace flotilla::job {
namespace {

struct OptimizerKind {
  std::string_view name;
  double default_rate;
  Optimizer (*make)(const LearningRate& rate, double l2, double accumulator);
};

template <typename Kind, typename Options>
Optimizer make_optimizer(const LearningRate& rate, double l2, double accumulator) {
  Options options{.learning_rate = rate, .regularization = {.l2 = l2}};
  if constexpr (std::is_same_v<Kind, Adagrad>) options.initial_accumulator_value = accumulator;
  return Kind(options);
}

constexpr std::array<OptimizerKind, 5> kOptimizers = {
    {{"adagrad", 0.05, make_optimizer<Adagrad, AdagradOptions>},
     {"sgd", 0.01, make_optimizer<SGD, SGDOptions>},
     {"momentum", 0.01, make_optimizer<Momentum, MomentumOptions>},
     {"adam", 0.001, make_optimizer<Adam, AdamOptions>},
     {"ftrl", 0.05, make_optimizer<Ftrl, FtrlOptions>}}};

const OptimizerKind& kind_of(const TrainOptions& options) {
  return *std::ranges::find(kOptimizers, options.optimizer, &OptimizerKind::name);
}

// From 0, Adagrad takes a full step on a weight's first gradient, however little that says. This is
// the square of the gradient that one row with an error of a half gives a weight. Sync and geo
// average over the trainers, so all their rows count.
double initial_accumulator_for(const TrainOptions& options, int trainers) {
  const bool averages = options.strategy.mode == Mode::kSync || options.strategy.mode == Mode::kGeo;
  const double rows = static_cast<double>(options.batch_size) * (averages ? trainers : 1);
  return options.initial_accumulator.value_or(options.model.name == "lr" ? 0 : 0.25 / rows / rows);
}

}  // namespace

double learning_rate_for(const TrainOptions& options) {
  return options.learning_rate.value_or(kind_of(options).default_rate);
}

// An adaptive optimizer's first steps are full size for every weight. Several at once, from stale
// gradients, switch many ReLUs off for good.
int64_t warmup_steps_for(const TrainOptions& options) {
  return options.warmup_steps.value_or(options.model.name == "lr" ? 0 : 30);
}

TrainChoices train_choices() {
  TrainChoices choices{.formats = format_names(),
                       .models = model_names(),
                       .optimizers = {},
                       .losses = {"logistic", "squared", "softmax"},
                       .modes = mode_names()};
  for (const OptimizerKind& kind : kOptimizers) choices.optimizers.emplace_back(kind.name);
  return choices;
}

Optimizer optimizer_for(const TrainOptions& options, int trainers) {
  const double rate = learning_rate_for(options);
  const int64_t steps = warmup_steps_for(options);
  return kind_of(options).make(
      linear_lr_warmup(rate, steps, rate / static_cast<double>(steps + 1), rate), options.l2,
      initial_accumulator_for(options, trainers));
}

std::vector<Place> places_for(const TrainOptions& options) {
  if (!options.uses_gpu) return {};
  const std::vector<int>& listed = options.gpus;
  if (listed.size() == 1) return {CUDAPlace(listed.front())};
  const auto is_dealt = [](int id) { return CUDAPlace(id) == CUDAPlace(); };
  if (listed.empty() || (environment(kRestartsVariable) && std::ranges::any_of(listed, is_dealt)))
    return {CUDAPlace()};
  fail(ErrorCode::kConfiguration,
       "--gpus lists several, which only a launcher can deal out; give this trainer one, or give "
       "the list to what launches it");
}

int64_t restarts_by_launcher() {
  return parse_number<int64_t>(environment(kRestartsVariable).value_or("")).value_or(0);
}

bool continues_a_job(const TrainOptions& options) {
  return !options.init_from.empty() && !paddle::SavedFiles::find(options.init_from);
}

std::filesystem::path initial_state(const TrainOptions& options) {
  return continues_a_job(options) ? OutputFolder(options.init_from).state_path()
                                  : std::filesystem::path(options.init_from);
}

ScoreOptions eval_options_for(const TrainOptions& options, const std::filesystem::path& model) {
  return {.model_dir = model,
          .data = options.eval_data,
          .max_bad_rows = options.max_bad_rows,
          .allow_drift = options.allow_drift};
}

TrainOptions with_format(TrainOptions options) {
  if (options.schema.format.empty())
    options.schema.format = format_named_by(expand_paths(options.data));
  return options;
}

}  // namespace flotilla::job

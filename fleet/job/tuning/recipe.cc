#include "flotilla/fleet/job/tuning/recipe.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "flotilla/trainer/data/schema/schema.h"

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

// Returns how many trainers' batches one update averages.
int batches_in_update(const TrainOptions& options, int trainers) {
  const Mode mode = options.strategy.mode;
  return mode == Mode::kSync || mode == Mode::kGeo ? trainers : 1;
}

// A gradient is computed from parameters that lack this many updates. In async mode a step misses
// the trainer's own last gradient too, and the others' have twice as long to arrive.
int missed_updates(Mode mode, int trainers) {
  if (mode == Mode::kSync || mode == Mode::kGeo) return 0;
  return mode == Mode::kAsync ? 2 * trainers - 1 : trainers - 1;
}

// Stale gradients push the dense weights the same way several times over, which switches ReLUs off
// for good. A model with no linear part would then be left with nothing.
double dense_rate_for_staleness(const TrainOptions& options, int trainers) {
  const ModelParts parts = parts_of(options.model.name);
  if (options.learning_rate || !parts.deep || parts.linear) return 1;
  return 2.0 / std::max(missed_updates(options.strategy.mode, trainers) - 1, 2);
}

int64_t numbers_in(const Schema& schema) {
  int64_t numbers = 0;
  for (const Column& column : schema.columns())
    numbers += column.role() == Column::NUMBERS ? column.width() : 0;
  return numbers;
}

}  // namespace

// Each id's weight takes a step of its own, and a row's score takes them all. The count is an
// estimate, so only each fourfold growth changes the result.
double rate_for_width(const DataSchema& schema) {
  constexpr int64_t kManyIds = 128;
  const Schema& stored = SchemaAccess::of(schema);
  double rate = 1;
  for (int64_t ids = stored.values_per_row() - numbers_in(stored); ids >= kManyIds; ids /= 4)
    rate /= 2;
  return rate;
}

Recipe early_recipe(const TrainOptions& options) {
  Recipe recipe;
  recipe.set_weight_rate(1);
  recipe.set_embedding_rate(1);
  recipe.set_dense_rate(1);
  recipe.set_embedding_min_count(static_cast<int>(PartSettings().embedding_min_count));
  if (options.model.name == "lr") return recipe;
  // From 0, Adagrad takes a full step on a weight's first gradient, however little that says. This
  // is the square of the gradient of one row whose error is a half.
  recipe.set_accumulator(0.25);
  // An adaptive optimizer's first steps are full size for every weight. Several at once, from stale
  // gradients, switch many ReLUs off for good.
  recipe.set_warmup_steps(30);
  return recipe;
}

Recipe usual_recipe(const TrainOptions& options, const DataSchema& schema) {
  const ModelParts parts = parts_of(options.model.name);
  const bool is_adagrad = options.optimizer == "adagrad" && !options.initial_accumulator;
  // With no embeddings to learn from them, frequent ids can take larger steps and rare ones
  // smaller.
  const bool is_linear = is_adagrad && !parts.has_embeddings() && !options.learning_rate;
  Recipe recipe = early_recipe(options);
  recipe.set_weight_rate(rate_for_width(schema) * (is_linear ? 2 : 1));
  recipe.set_embedding_rate(rate_for_width(schema));
  if (!options.learning_rate && !parts.deep) recipe.set_accumulator(is_linear ? 16 : 1);
  recipe.set_cooldown(0.15);
  return within_options(recipe, options, schema);
}

Recipe within_options(Recipe recipe, const TrainOptions& options, const DataSchema& schema) {
  const ModelParts parts = parts_of(options.model.name);
  const Recipe plain = early_recipe(options);
  if (options.learning_rate) {
    recipe.set_weight_rate(1);
    recipe.set_embedding_rate(1);
    recipe.set_dense_rate(1);
  }
  // The cool-down scales the loss but not the optimizer's own penalty. And rows in their own order
  // may be in that of time, whose last rows matter most.
  if (options.learning_rate || options.l2 != 0 || options.no_shuffle) recipe.set_cooldown(0);
  if (options.initial_accumulator || options.optimizer != "adagrad")
    recipe.set_accumulator(plain.accumulator());
  if (options.warmup_steps) recipe.set_warmup_steps(plain.warmup_steps());
  if (options.batch_size) recipe.set_step_rows(0);
  if (options.l2 != 0 || !parts.has_embeddings()) recipe.set_embedding_l2(0);
  if (options.model.min_count || !parts.has_embeddings())
    recipe.set_embedding_min_count(plain.embedding_min_count());
  if (!parts.has_embeddings()) recipe.set_embedding_rate(1);
  if (options.model.embedding_dim || !parts.has_embeddings()) recipe.set_embedding_dim(0);
  if (!parts.linear) recipe.set_weight_rate(1);
  recipe.set_buckets(options.buckets.value_or(recipe.buckets()) && parts.linear &&
                     numbers_in(SchemaAccess::of(schema)) != 0);
  return recipe;
}

DataSchema with_buckets_of(const Recipe& recipe, const DataSchema& schema) {
  Schema changed = SchemaAccess::of(schema);
  changed.set_has_buckets(recipe.buckets());
  return SchemaAccess::make(std::move(changed));
}

std::vector<std::string> optimizer_names() {
  std::vector<std::string> names;
  names.reserve(kOptimizers.size());
  for (const OptimizerKind& kind : kOptimizers) names.emplace_back(kind.name);
  return names;
}

double learning_rate_for(const TrainOptions& options) {
  return options.learning_rate.value_or(kind_of(options).default_rate);
}

ModelOptions model_options_for(const TrainOptions& options, const Recipe& recipe) {
  ModelOptions model = options.model;
  if (!model.embedding_dim && recipe.embedding_dim() != 0)
    model.embedding_dim = recipe.embedding_dim();
  return model;
}

int64_t batch_size_for(const TrainOptions& options, const Recipe& recipe, int trainers) {
  if (recipe.step_rows() == 0) return options.batch_size.value_or(kUsualBatchSize);
  const int batches = batches_in_update(options, trainers);
  return (recipe.step_rows() + batches - 1) / batches;
}

Optimizer optimizer_for(const TrainOptions& options, const Recipe& recipe, int trainers) {
  const double rate = learning_rate_for(options);
  const int64_t steps = options.warmup_steps.value_or(recipe.warmup_steps());
  const auto rows = static_cast<double>(batch_size_for(options, recipe, trainers) *
                                        batches_in_update(options, trainers));
  return kind_of(options).make(
      linear_lr_warmup(rate, steps, rate / static_cast<double>(steps + 1), rate), options.l2,
      options.initial_accumulator.value_or(recipe.accumulator() / rows / rows));
}

double step_factor_for(const Recipe& recipe, double progress) {
  // The rows of an epoch are only estimated, so a few may come after its expected end.
  constexpr double kLeastFactor = 0.02;
  if (recipe.cooldown() == 0) return 1;
  return std::clamp((1 - progress) / recipe.cooldown(), kLeastFactor, 1.0);
}

TrainingModel build_training_model(const DataSchema& schema, const TrainOptions& options,
                                   const Recipe& recipe, int trainers) {
  default_startup_program().set_random_seed(options.seed);
  const double dense_rate = recipe.dense_rate() * dense_rate_for_staleness(options, trainers);
  ReadyModel network = build_model(
      schema, model_options_for(options, recipe),
      {recipe.weight_rate(), recipe.embedding_rate(), dense_rate, recipe.embedding_min_count()});
  Objective objective = add_objective(network, schema, recipe.embedding_l2());
  return {std::move(network), std::move(objective)};
}

}  // namespace flotilla::job

#include "flotilla/deploy/commands/train_job.h"

#include <algorithm>
#include <array>

#include "flotilla/deploy/commands/commands.h"
#include "flotilla/pserver/policy/policies.h"
#include "flotilla/runtime/fail.h"
#include "flotilla/runtime/shape.h"

namespace flotilla {
namespace {

struct OptimizerKind {
  std::string_view name;
  double default_rate;
  Optimizer (*make)(const LearningRate& rate, double l2);
};

template <typename Kind, typename Options>
Optimizer make(const LearningRate& rate, double l2) {
  return Kind(Options{.learning_rate = rate, .regularization = {.l2 = l2}});
}

constexpr std::array<OptimizerKind, 5> kOptimizers = {
    {{"adagrad", 0.05, make<Adagrad, AdagradOptions>},
     {"sgd", 0.01, make<SGD, SGDOptions>},
     {"momentum", 0.01, make<Momentum, MomentumOptions>},
     {"adam", 0.001, make<Adam, AdamOptions>},
     {"ftrl", 0.05, make<Ftrl, FtrlOptions>}}};

const OptimizerKind& kind_of(const TrainOptions& options) {
  return *std::ranges::find(kOptimizers, options.optimizer, &OptimizerKind::name);
}

// An adaptive optimizer's first steps are full size for every weight. Several at once, from stale
// gradients, switch many ReLUs off for good.
int64_t warmup_steps_for(const TrainOptions& options) {
  return options.warmup_steps.value_or(options.model.name == "lr" ? 0 : 30);
}

double learning_rate_for(const TrainOptions& options) {
  return options.learning_rate.value_or(kind_of(options).default_rate);
}

}  // namespace

std::vector<std::string> optimizer_names() {
  std::vector<std::string> names;
  names.reserve(kOptimizers.size());
  for (const OptimizerKind& kind : kOptimizers) names.emplace_back(kind.name);
  return names;
}

Optimizer optimizer_for(const TrainOptions& options) {
  const double rate = learning_rate_for(options);
  const int64_t steps = warmup_steps_for(options);
  return kind_of(options).make(
      linear_lr_warmup(rate, steps, rate / static_cast<double>(steps + 1), rate), options.l2);
}

void report_finished_job(const TrainOptions& options, const OutputFolder& output, Json summary) {
  if (!options.eval_data.empty() && !options.data_sharded) {
    summary["eval"] = metrics_of({output.model_path(), options.eval_data});
    output.record_summary(summary);
  }
  print_result(json_text(summary));
}

Json job_identity(const TrainOptions& options, uint64_t data_fingerprint) {
  Json job = {{"model", options.model.name},
              {"dtype", dtype_name(options.model.dtype)},
              {"format", options.format},
              {"data", fmt::format("{:016x}", data_fingerprint)},
              {"optimizer", options.optimizer},
              {"learning_rate", learning_rate_for(options)},
              {"warmup_steps", warmup_steps_for(options)},
              {"l2", options.l2},
              {"mode", mode_name(options.strategy.mode)},
              {"batch_size", options.batch_size},
              {"seed", options.seed},
              {"shuffle", !options.no_shuffle},
              {"epochs", options.epochs}};
  if (options.model.name != "lr") {
    job["embedding_dim"] = options.model.embedding_dim;
    job["hidden"] = options.model.hidden;
  }
  if (options.strategy.mode == Mode::kSsp) job["staleness"] = options.strategy.staleness;
  if (options.strategy.mode == Mode::kGeo) job["geo_steps"] = options.strategy.geo_steps;
  if (options.strategy.mode == Mode::kAsync) job["merge_steps"] = options.strategy.merge_steps;
  return job;
}

}  // namespace flotilla

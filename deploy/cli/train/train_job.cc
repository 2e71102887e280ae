#include "flotilla/deploy/cli/train/train_job.h"

#include <algorithm>
#include <array>

#include "flotilla/deploy/cli/commands/commands.h"
#include "flotilla/deploy/launcher/launcher.h"
#include "flotilla/pserver/policy/policies.h"
#include "flotilla/pserver/snapshot/record_file.h"
#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/tensor/shape.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/paddle/saved_files.h"
#include "flotilla/trainer/scoring/scorer.h"

namespace flotilla {
namespace {

struct OptimizerKind {
  std::string_view name;
  double default_rate;
  Optimizer (*make)(const LearningRate& rate, double l2, double accumulator);
};

template <typename Kind, typename Options>
Optimizer make(const LearningRate& rate, double l2, double accumulator) {
  Options options{.learning_rate = rate, .regularization = {.l2 = l2}};
  if constexpr (std::is_same_v<Kind, Adagrad>) options.initial_accumulator_value = accumulator;
  return Kind(options);
}

constexpr std::array<OptimizerKind, 5> kOptimizers = {
    {{"adagrad", 0.05, make<Adagrad, AdagradOptions>},
     {"sgd", 0.01, make<SGD, SGDOptions>},
     {"momentum", 0.01, make<Momentum, MomentumOptions>},
     {"adam", 0.001, make<Adam, AdamOptions>},
     {"ftrl", 0.05, make<Ftrl, FtrlOptions>}}};

// Keys of a job's identity, which are also options. With --init-from, the first kind cannot change.
constexpr std::array kFixedOptions = {
    "model", "loss",     "dtype",   "format", "embedding_dim", "hidden", "optimizer",
    "label", "positive", "classes", "dense",  "multi_valued",  "ignore"};
constexpr std::array kInheritedOptions = {
    "learning_rate", "warmup_steps",      "l2",       "batch_size",   "seed",
    "min_count",     "admit_probability", "max_rows", "shrink_after", "initial_accumulator"};

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json earlier_job(const std::string& folder) {
  const OutputFolder earlier(folder);
  Json job = earlier.job();
  if (job.is_object() && exists(earlier.state_path() / kPersistablesFile)) return job;
  fail(ErrorCode::kConfiguration,
       "--init-from is {}, which is not the --output of a finished job, nor saved by Paddle: it "
       "has no {}",
       quote(folder), job.is_object() ? "state/" : "readable job.json");
}

std::vector<std::string> initial_files(const TrainOptions& options) {
  if (const auto files = paddle::SavedFiles::find(options.init_from)) return files->all_paths();
  return {initial_state(options) / kPersistablesFile};
}

const OptimizerKind& kind_of(const TrainOptions& options) {
  return *std::ranges::find(kOptimizers, options.optimizer, &OptimizerKind::name);
}

// An adaptive optimizer's first steps are full size for every weight. Several at once, from stale
// gradients, switch many ReLUs off for good.
int64_t warmup_steps_for(const TrainOptions& options) {
  return options.warmup_steps.value_or(options.model.name == "lr" ? 0 : 30);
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

std::vector<std::string> optimizer_names() {
  std::vector<std::string> names;
  names.reserve(kOptimizers.size());
  for (const OptimizerKind& kind : kOptimizers) names.emplace_back(kind.name);
  return names;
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
  const std::vector<int>& listed = options.cluster.gpus;
  if (listed.size() == 1) return {CUDAPlace(listed.front())};
  const auto is_dealt = [](int id) { return CUDAPlace(id) == CUDAPlace(); };
  if (listed.empty() || (environment(kRestartsVariable) && std::ranges::any_of(listed, is_dealt)))
    return {CUDAPlace()};
  fail(ErrorCode::kConfiguration,
       "--gpus lists several, which only a launcher can deal out; give this trainer one, or give "
       "the list to what launches it");
}

bool continues_a_job(const TrainOptions& options) {
  return !options.init_from.empty() && !options.init_is_paddles;
}

std::filesystem::path initial_state(const TrainOptions& options) {
  return continues_a_job(options) ? OutputFolder(options.init_from).state_path()
                                  : std::filesystem::path(options.init_from);
}

DataSchema schema_for(const TrainOptions& options) {
  if (!continues_a_job(options)) return DataSchema::infer(options.data, options.schema);
  return load_schema(options.init_from).with_layout(options.schema.layout);
}

void report_finished_job(const TrainOptions& options, const OutputFolder& output, Json summary) {
  if (!options.data.pipe_command.empty())
    log(LogLevel::kWarning,
        "what the pipe command prints is not compared; if that has changed, pass --overwrite");
  if (!options.eval_data.paths.empty() && !options.data_sharded) {
    summary["eval"] =
        metrics_of({output.model_path(), options.eval_data, {}, options.max_bad_rows});
    output.record_summary(summary);
  }
  print_result(json_text(summary));
}

Json job_identity(const TrainOptions& options, uint64_t data_fingerprint) {
  const SchemaOptions& schema = options.schema;
  const auto hex = [](uint64_t hash) { return fmt::format("{:016x}", hash); };
  Json job = {
      {"model", options.model.name},
      {"loss", loss_names().at(static_cast<size_t>(schema.loss))},
      {"dtype", dtype_name(schema.dtype)},
      {"format", schema.format},
      {"data", hex(data_fingerprint)},
      {"label", schema.label},
      {"positive", schema.positive},
      {"classes", schema.classes},
      {"dense", schema.dense},
      {"multi_valued", schema.multi_valued},
      {"ignore", schema.ignore},
      {"columns", schema.layout.columns},
      {"no_header", schema.layout.no_header},
      {"delimiter", schema.layout.delimiter ? std::string(1, *schema.layout.delimiter) : ""},
      {"slots",
       schema.slots_file.empty() ? "" : hex(fingerprint_of(list_files({{schema.slots_file}})))},
      {"init_from", options.init_from.empty() ? "" : hex(fingerprint_of({initial_files(options)}))},
      {"optimizer", options.optimizer},
      {"learning_rate", learning_rate_for(options)},
      {"warmup_steps", warmup_steps_for(options)},
      {"initial_accumulator", or_null(options.initial_accumulator)},
      {"l2", options.l2},
      {"min_count", or_null(options.model.min_count)},
      {"admit_probability", options.model.admit_probability},
      {"max_rows", options.model.max_rows},
      {"shrink_after", or_null(options.shrink_after)},
      {"mode", mode_name(options.strategy.mode)},
      {"batch_size", options.batch_size},
      {"seed", options.seed},
      {"shuffle", !options.no_shuffle},
      {"shuffle_buffer", or_null(options.shuffle_buffer)},
      {"keep_best", options.keep_best},
      {"epochs", options.epochs}};
  const ModelParts parts = parts_of(options.model.name);
  if (parts.interactions || parts.deep) job["embedding_dim"] = options.model.embedding_dim;
  if (parts.deep) job["hidden"] = options.model.hidden;
  if (options.strategy.mode == Mode::kSsp) job["staleness"] = options.strategy.staleness;
  if (options.strategy.mode == Mode::kGeo) job["geo_steps"] = options.strategy.geo_steps;
  if (options.strategy.mode == Mode::kAsync) job["merge_steps"] = options.strategy.merge_steps;
  return Json::parse(json_text(job));  // As it will be read back.
}

std::vector<ConfigEntry> inherited_options(const std::string& folder) {
  const Json job = earlier_job(folder);
  std::vector<ConfigEntry> entries;
  const auto inherit = [&](const char* key) {
    ConfigEntry& entry = entries.emplace_back(ConfigEntry{key, {}, "the job in " + quote(folder)});
    // Null has no items, and any other plain value is its own only item.
    for (const Json& item : job.value(key, Json())) {
      const std::string text = item.is_string() ? item.get<std::string>() : item.dump();
      if (!text.empty()) entry.values.push_back(text);
    }
  };
  std::ranges::for_each(kFixedOptions, inherit);
  std::ranges::for_each(kInheritedOptions, inherit);
  return entries;
}

void expect_same_model(const TrainOptions& options) {
  const Json earlier = earlier_job(options.init_from);
  const Json job = job_identity(options, 0);
  for (std::string key : kFixedOptions) {
    const Json before = earlier.value(key, Json());
    if (before == job.value(key, Json())) continue;
    std::ranges::replace(key, '_', '-');
    fail(ErrorCode::kConfiguration,
         "--init-from keeps the schema, model and optimizer of {}, where --{} is {}; leave that "
         "option out",
         quote(options.init_from), key, before.dump());
  }
  std::error_code absent;
  if (std::filesystem::equivalent(options.init_from, options.output, absent))
    fail(ErrorCode::kConfiguration,
         "--output cannot be the folder of --init-from, or the job could not be run again; give "
         "each day its own");
}

}  // namespace flotilla

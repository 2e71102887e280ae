#include "flotilla/fleet/job/train/identity.h"

#include <algorithm>
#include <array>

#include <fcntl.h>
#include "flotilla/fleet/job/output/output_folder.h"
#include "flotilla/fleet/job/records/held_out.h"
#include "flotilla/fleet/job/records/records.h"
#include "flotilla/fleet/job/train/settings.h"
#include "flotilla/fleet/job/tuning/recipe.h"
#include "flotilla/pserver/policy/policies.h"
#include "flotilla/pserver/snapshot/record_file.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/tensor/shape.h"
#include "flotilla/trainer/data/bytes/content_hash.h"
#include "flotilla/trainer/data/files/file_versions.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/models/ready_model.h"
#include "flotilla/trainer/paddle/saved_files.h"

namespace flotilla::job {
namespace {

// A job that continues another must have the same values for these keys of job.json.
constexpr std::array kFixedOptions = {"model",  "loss",      "dtype", "format",   "embedding_dim",
                                      "hidden", "optimizer", "label", "positive", "classes"};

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

// The last checksum of a file of Flotilla's depends on all that comes before it.
uint64_t hash_of_initial_values(const TrainOptions& options) {
  const std::vector<std::string> files = initial_files(options);
  if (continues_a_job(options)) return RecordReader(files.front()).identity().checksum();
  uint64_t hash = 0;
  for (const std::string& path : files)
    hash = hash_text(std::to_string(hash_whole_file(File(path, O_RDONLY))), hash);
  return hash;
}

// Copies the options that a job passes on. One that job.json lacks keeps its default.
void inherit_options(const Json& job, TrainOptions& options) {
  const auto inherit = [&]<typename T>(const char* key, T& target) {
    if (const Json value = job.value(key, Json()); !value.is_null()) target = value.get<T>();
  };
  const auto inherit_optional = [&]<typename T>(const char* key, std::optional<T>& target) {
    if (const Json value = job.value(key, Json()); !value.is_null()) target = value.get<T>();
  };
  SchemaOptions& schema = options.schema;
  const std::vector<std::string> losses = train_choices().losses;
  const auto loss = std::ranges::find(losses, job.value("loss", losses.front()));
  if (loss != losses.end()) schema.loss = static_cast<Loss>(loss - losses.begin());
  if (job.value("dtype", "") == dtype_name(kFloat64)) schema.dtype = kFloat64;
  inherit("format", schema.format);
  inherit("label", schema.label);
  inherit("positive", schema.positive);
  inherit("classes", schema.classes);
  inherit("dense", schema.dense);
  inherit("multi_valued", schema.multi_valued);
  inherit("ignore", schema.ignore);
  inherit("categorical", schema.categorical);
  inherit("weight", schema.weight);
  inherit("cross", schema.crosses);
  inherit("negative_rate", options.negative_rate);
  inherit_optional("buckets", options.buckets);

  inherit("model", options.model.name);
  inherit_optional("embedding_dim", options.model.embedding_dim);
  inherit("hidden", options.model.hidden);
  inherit_optional("min_count", options.model.min_count);
  inherit("admit_probability", options.model.admit_probability);
  inherit("max_rows", options.model.max_rows);
  inherit_optional("shrink_after", options.shrink_after);

  inherit("optimizer", options.optimizer);
  inherit_optional("learning_rate", options.learning_rate);
  inherit_optional("warmup_steps", options.warmup_steps);
  inherit_optional("initial_accumulator", options.initial_accumulator);
  inherit("l2", options.l2);
  inherit_optional("batch_size", options.batch_size);
  inherit("seed", options.seed);
}

}  // namespace

Json job_settings(const TrainOptions& options, uint64_t data_sample) {
  const SchemaOptions& schema = options.schema;
  Json job = {
      {"model", options.model.name},
      {"loss", train_choices().losses.at(static_cast<size_t>(schema.loss))},
      {"dtype", dtype_name(schema.dtype)},
      {"format", schema.format},
      {"data", hash_in_hex(data_sample)},
      {"label", schema.label},
      {"positive", schema.positive},
      {"classes", schema.classes},
      {"dense", schema.dense},
      {"multi_valued", schema.multi_valued},
      {"ignore", schema.ignore},
      {"columns", schema.layout.columns},
      {"no_header", schema.layout.no_header},
      {"delimiter", schema.layout.delimiter ? schema.layout.delimiter->text : ""},
      {"slots", schema.slots_file.empty()
                    ? ""
                    : hash_in_hex(fingerprint_of(list_files({{schema.slots_file}})))},
      {"init_from",
       options.init_from.empty() ? "" : hash_in_hex(fingerprint_of({initial_files(options)}))},
      {"optimizer", options.optimizer},
      {"learning_rate", or_null(options.learning_rate)},
      {"warmup_steps", or_null(options.warmup_steps)},
      {"initial_accumulator", or_null(options.initial_accumulator)},
      {"l2", options.l2},
      {"min_count", or_null(options.model.min_count)},
      {"admit_probability", options.model.admit_probability},
      {"max_rows", options.model.max_rows},
      {"shrink_after", or_null(options.shrink_after)},
      {"mode", mode_name(options.strategy.mode)},
      {"batch_size", or_null(options.batch_size)},
      {"seed", options.seed},
      {"shuffle", !options.no_shuffle},
      {"shuffle_buffer", or_null(options.shuffle_buffer)},
      {"keep_best", options.keep_best},
      {"epochs",
       holds_rows_out(options) ? or_null(options.epochs) : Json(options.epochs.value_or(1))}};
  // A stored job from before these options has no such keys.
  if (!schema.categorical.empty()) job["categorical"] = schema.categorical;
  if (!schema.weight.empty()) job["weight"] = schema.weight;
  if (!schema.crosses.empty()) job["cross"] = schema.crosses;
  if (options.follow) job["follow"] = true;
  if (options.negative_rate != 1) job["negative_rate"] = options.negative_rate;
  if (options.buckets) job["buckets"] = *options.buckets;
  if (holds_rows_out(options)) job["holdout"] = options.holdout ? Json(*options.holdout) : "auto";
  const ModelParts parts = parts_of(options.model.name);
  if (parts.has_embeddings()) job["embedding_dim"] = or_null(options.model.embedding_dim);
  if (parts.deep) job["hidden"] = options.model.hidden;
  if (options.strategy.mode == Mode::kSsp) job["staleness"] = options.strategy.staleness;
  if (options.strategy.mode == Mode::kGeo) job["geo_steps"] = options.strategy.geo_steps;
  if (options.strategy.mode == Mode::kAsync) job["merge_steps"] = options.strategy.merge_steps;
  if (options.strategy.wire_precision == Precision::kBfloat16) job["wire_precision"] = "bf16";
  return Json::parse(json_text(job));  // This is how it will be read back.
}

Json job_identity(const TrainOptions& options, const proto::TrainingPlan& plan,
                  const DataHashes& hashes) {
  Json job = job_settings(options, hashes.sample);
  if (!plan.is_early()) job["plan"]["recipe"] = message_json(plan.recipe());
  if (plan.has_search()) job["plan"]["epochs"] = plan.search().epochs();
  const uint64_t initial = options.init_from.empty() ? 0 : hash_of_initial_values(options);
  job["contents"] = hash_in_hex(hash_bytes(&initial, sizeof initial, hashes.contents));
  if (options.keep_best || options.data_sharded) job["best_by"] = hash_in_hex(hashes.eval_contents);
  return job;
}

Json read_identity(const TrainOptions& options, const proto::TrainingPlan& plan) {
  return job_identity(options, plan,
                      {fingerprint_of(options.data), hash_contents(options.data),
                       options.keep_best ? hash_contents(options.eval_data) : 0});
}

std::string default_job_id(const TrainOptions& options) {
  uint64_t data = 0;
  // Trainers with files of their own may be given other paths.
  if (!options.data_sharded) data = hash_text(join(options.data.paths, "\n"));
  return fmt::format("{:016x} in {}", data, normal_absolute_path(options.output));
}

void list_data(TrainOptions& options) {
  options.data = list_files(options.data);
  options.eval_data = list_files(options.eval_data);
  is_held_out(options.eval_data, options.data);  // It throws if a file is in both by accident.
}

std::optional<Recipe> recipe_of(const Json& job) {
  const Json::json_pointer place("/plan/recipe");
  Recipe recipe;
  if (!job.contains(place) || !read_message(job[place], recipe)) return std::nullopt;
  return recipe;
}

TrainOptions options_to_continue(const std::string& init_from) try {
  TrainOptions options{.init_from = init_from};
  if (continues_a_job(options)) inherit_options(earlier_job(init_from), options);
  return options;
} catch (const Json::type_error&) {
  fail(ErrorCode::kConfiguration, "the job in {}: job.json has a value of the wrong type",
       quote(init_from));
}

void expect_same_model(const TrainOptions& options) {
  Json earlier = earlier_job(options.init_from);
  if (options.model.embedding_dim && earlier.contains("embedding_dim") &&
      earlier["embedding_dim"].is_null())
    earlier["embedding_dim"] =
        embedding_dim_of(model_options_for({}, recipe_of(earlier).value_or(Recipe())));
  TrainOptions compared = options;
  compared.init_from.clear();  // Its files need not be read for a fingerprint.
  const Json job = job_settings(compared, 0);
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

TrainSummary refresh_finished_job(const TrainOptions& options, const Json& identity, int trainers,
                                  const std::stop_token& stop) {
  log(LogLevel::kInfo, "this job is already finished in {}; --overwrite trains it again",
      quote(options.output));
  const OutputFolder output(options.output);
  TrainSummary summary = output.summary().value_or(TrainSummary());
  output.mark_report(/*is_unfinished=*/false);
  // A process may have crashed after the summary was written.
  if (const int64_t restarts = restarts_by_launcher(); restarts > summary.restarts) {
    summary.restarts = restarts;
    output.record_summary(summary);
  }
  if (options.eval_data.paths.empty()) return summary;
  if (!options.data_sharded || trainers == 1) {
    summary.eval = evaluate(eval_options_for(options, output.model_path()), stop);
    summary.eval_is_held_out = is_held_out(options.eval_data, options.data);
    output.record_summary(summary);
  } else if (text_at(output.job(), "best_by") != text_at(identity, "best_by")) {
    // The stored score is of other rows, and this process sees only its own share of these.
    summary.eval.reset();
    log(LogLevel::kWarning, "the model was not scored on this --eval-data; use flotilla evaluate");
  }
  return summary;
}

}  // namespace flotilla::job

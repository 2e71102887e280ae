#include "flotilla/fleet/job/train/plan.h"

#include <algorithm>

#include "flotilla/fleet/job/output/starting_point.h"
#include "flotilla/fleet/job/records/records.h"
#include "flotilla/fleet/job/train/identity.h"
#include "flotilla/fleet/job/train/job_schema.h"
#include "flotilla/fleet/job/train/settings.h"
#include "flotilla/fleet/job/tuning/search.h"
#include "flotilla/fleet/job/tuning/search_budget.h"
#include "flotilla/pserver/checkpoint/files.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/parallel/place_count.h"
#include "flotilla/trainer/data/bytes/content_hash.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/rows/file_rows.h"

namespace flotilla::job {
namespace {

// A job that has asked for held-out rows cannot be one that had none.
bool continues_early_job(const TrainOptions& options) {
  if (options.output.empty() || options.overwrite || options.holdout.value_or(0) != 0) return false;
  const Json job = newest_job_in(OutputFolder(options.output));
  return job.is_object() && !job.contains("plan");
}

// A search trains as a lone process does from the start, on rows that one process has. Geo mode's
// averaging slows training down, so its results would not carry over.
bool may_search(const TrainOptions& options, int trainers) {
  return holds_rows_out(options) && options.init_from.empty() &&
         !(options.data_sharded && trainers > 1) && options.strategy.mode != Mode::kGeo;
}

// It reads no more than `most` + 1 rows, and parses none.
bool has_few_rows(const DataFiles& files, const DataSchema& draft, int64_t most) {
  const ReadingPlan plan{.schema = SchemaAccess::of(draft), .insists_on_format = true};
  FileRows rows(files, plan);
  int64_t count = 0;
  while (count <= most && rows.next()) ++count;
  return count >= kFewestRowsToHoldOut && count <= most;
}

proto::Search stored_or_new_search(const TrainOptions& options, const DataSchema& draft) {
  const OutputFolder output(options.output);
  Json job = job_identity(options, TrainingPlan(),
                          {fingerprint_of(options.data), hash_contents(options.data)});
  job = with_known_fingerprint(output, job);
  if (!options.overwrite) refuse_other_job(output, job);
  const std::string key = hash_in_hex(hash_text(job.dump()));
  proto::Search search;
  if (const Json stored = read_json(output.search_path());
      !options.overwrite && text_at(stored, "job") == key &&
      read_message(stored.value("search", Json()), search) && search.epochs() > 0 &&
      search.best_trial() >= 0 && search.best_trial() < search.trials_size())
    return search;

  const DataSchema schema =
      complete_schema_for(draft, options, nullptr, /*is_early=*/false, /*is_quiet=*/true);
  if (SchemaAccess::of(schema).sample_rows() < kFewestRowsToHoldOut) return {};
  search = search_for_recipe(options, schema);
  write_whole_file(output.search_path(),
                   json_text({{"job", key}, {"search", message_json(search)}}));
  return search;
}

TrainingPlan plan_training(const TrainOptions& options, int trainers) {
  TrainingPlan plan;
  plan.set_is_early(continues_early_job(options));
  const DataSchema draft = draft_schema_for(options, plan.is_early());
  if (plan.is_early()) {
    *plan.mutable_recipe() = early_recipe(options);
    plan.set_schema(draft.serialize());
    return plan;
  }
  plan = usual_plan(options, draft);
  if (!may_search(options, trainers) ||
      !has_few_rows(options.data, draft, most_rows_to_search(options, draft)))
    return plan;
  proto::Search search = stored_or_new_search(options, draft);
  if (search.trials().empty()) return plan;
  *plan.mutable_recipe() = search.trials(search.best_trial()).recipe();
  *plan.mutable_search() = std::move(search);
  plan.set_schema(with_buckets_of(plan.recipe(), draft).serialize());
  return plan;
}

int saved_slices(const TrainOptions& options) {
  if (options.no_checkpoints) return 0;
  const std::optional<CheckpointManifest> newest =
      newest_manifest(OutputFolder(options.output).checkpoints_path());
  return newest ? static_cast<int>(newest->trainers.size()) : 0;
}

// `overwrite` resumes only the unfinished run that it began itself. To tell may take a reading of
// all the data, of which a trainer with files of its own sees too little.
bool overwrite_resumes(const TrainOptions& options, const TrainingPlan& plan) {
  const OutputFolder output(options.output);
  if (!output.has_drafts() || options.data_sharded) return false;
  const Json job = with_known_fingerprint(output, read_identity(options, plan));
  return starting_point_for(output, job, /*overwrite=*/true) == StartingPoint::kResume;
}

}  // namespace

TrainingPlan usual_plan(const TrainOptions& options, const DataSchema& draft) {
  TrainingPlan plan;
  Recipe& recipe = *plan.mutable_recipe() = usual_recipe(options, draft);
  if (continues_a_job(options)) {
    const std::optional<Recipe> earlier = recipe_of(OutputFolder(options.init_from).job());
    recipe = within_options(earlier.value_or(early_recipe(options)), options, draft);
  }
  plan.set_schema(with_buckets_of(recipe, draft).serialize());
  return plan;
}

TrainingPlan make_plan(const TrainOptions& options, int trainers) {
  TrainingPlan plan = plan_training(options, trainers);
  add_cluster(options, trainers, plan);
  // A strategy that names its slices, or has none, makes no use of the saved number.
  const bool would_keep_slices = plan.saved_slices() != 0 && plan.saved_slices() != trainers &&
                                 options.strategy.slices == 0 && options.has_slices != false;
  if (options.overwrite && !(would_keep_slices && overwrite_resumes(options, plan)))
    plan.clear_saved_slices();
  return plan;
}

void add_cluster(const TrainOptions& options, int trainers, TrainingPlan& plan) {
  plan.set_saved_slices(saved_slices(options));
  plan.set_trainers(trainers);
  plan.set_given_slices(options.strategy.slices);
  plan.set_replicas(options.strategy.replicas);
  plan.set_threads(options.uses_gpu ? 1 : place_count(options.threads));
}

int slices_for(const TrainOptions& options, const TrainingPlan& plan, bool has_servers) {
  if (options.strategy.slices != 0) return options.strategy.slices;
  // Trainers that have files of their own cannot take each other's work.
  if (options.has_slices == false || options.data_sharded) return 0;
  if (plan.given_slices() != 0 || plan.trainers() == 0) return plan.given_slices();
  const int slices = plan.saved_slices() != 0 ? plan.saved_slices() : plan.trainers();
  const bool is_wanted = slices != plan.trainers() || (has_servers && options.has_slices == true);
  return is_wanted && slices <= kMostSlices ? slices : 0;
}

int slice_threads_for(const TrainOptions& options, const TrainingPlan& plan) {
  const bool keeps_own = options.uses_gpu || place_count(options.threads) == plan.threads();
  return keeps_own ? options.threads : plan.threads();
}

void expect_same_replicas(const TrainOptions& options, const TrainingPlan& plan) {
  if (plan.replicas() == 0 || plan.replicas() == options.strategy.replicas) return;
  fail(ErrorCode::kConfiguration, "the job has --replicas {}, which every process must be given",
       plan.replicas());
}

TrainOptions options_under(const TrainingPlan& plan, TrainOptions options) {
  if (!plan.is_early()) return options;
  options.epochs = options.epochs.value_or(1);
  options.holdout = 0;
  options.model.embedding_dim = embedding_dim_of(options.model);
  options.batch_size = options.batch_size.value_or(kUsualBatchSize);
  options.learning_rate = learning_rate_for(options);
  options.warmup_steps = options.warmup_steps.value_or(plan.recipe().warmup_steps());
  return options;
}

Schedule schedule_for(const TrainOptions& options, const TrainingPlan& plan, int64_t rows) {
  constexpr double kEnoughHeldOutRows = 16'000;
  constexpr double kMostHeldOut = 0.1;
  constexpr int64_t kRowsOfAllEpochs = 1'000'000;
  constexpr int64_t kMostEpochs = 20;
  if (plan.has_search()) return {plan.search().epochs()};
  if (!holds_rows_out(options) || rows < kFewestRowsToHoldOut) return {options.epochs.value_or(1)};
  const double share = std::min(kMostHeldOut, kEnoughHeldOutRows / static_cast<double>(rows));
  return {options.epochs.value_or(std::clamp<int64_t>(kRowsOfAllEpochs / rows, 1, kMostEpochs)),
          options.holdout.value_or(share),
          // The loss on few rows is noisy, and their epochs are cheap.
          share == kMostHeldOut ? 2 : 1};
}

}  // namespace flotilla::job

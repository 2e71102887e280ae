#include "flotilla/fleet/job/train/follow_plan.h"

#include <random>
#include <thread>

#include "flotilla/fleet/job/follow/new_files.h"
#include "flotilla/fleet/job/output/starting_point.h"
#include "flotilla/fleet/job/records/records.h"
#include "flotilla/fleet/job/train/advice.h"
#include "flotilla/fleet/job/train/identity.h"
#include "flotilla/fleet/job/train/job_schema.h"
#include "flotilla/pserver/checkpoint/files.h"
#include "flotilla/runtime/base/cancellation.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/trainer/data/files/file_listing.h"

namespace flotilla::job {
namespace {

std::vector<std::string> await_first_files(const TrainOptions& options) {
  constexpr std::chrono::milliseconds kPeriod{100};
  NewFiles files(options.data.paths.front(), options.settle);
  const std::shared_ptr<const Cancellation> cancellation = Cancellation::of_this_thread();
  for (bool is_first = true;; is_first = false) {
    if (std::vector<std::string> names = files.list_finished(); !names.empty()) return names;
    if (is_first)
      log(LogLevel::kInfo, "waiting for a finished file in {}", quote(options.data.paths.front()));
    if (cancellation) cancellation->check();
    std::this_thread::sleep_for(kPeriod);
  }
}

TrainingPlan plan_from_first_files(TrainOptions options) {
  options.data = followed_files(options, await_first_files(options));
  TrainingPlan plan = usual_plan(options, draft_schema_for(options));
  // There is no last row for the steps to cool down towards.
  plan.mutable_recipe()->set_cooldown(0);
  const DataSchema schema =
      complete_schema_for(DataSchema::parse(plan.schema()), options, nullptr, /*is_early=*/false);
  warn_of_odd_options(options, schema);
  plan.set_schema(schema.serialize());
  return plan;
}

TrainingPlan stored_or_new_plan(const TrainOptions& options) {
  const OutputFolder output(options.output);
  const Json job = job_settings(options, 0);
  const Json stored = read_json(output.follow_path());
  TrainingPlan plan;
  // The launcher starts a job again with the same command, so `overwrite` must not discard the work
  // of the very run that it began.
  const bool goes_on = stored.is_object() && stored.value("job", Json()) == job &&
                       read_message(stored.value("plan", Json()), plan) &&
                       (options.overwrite ? stored.value("overwrites", Json()) == true
                                          : !FollowedRun(output).replaces_checkpoints_in(output));
  if (goes_on) return plan;

  if (!options.overwrite) {
    Json other = newest_job_in(output);
    if (other.is_object() || output.holds_a_result()) {
      if (other.is_object()) other.erase("run");
      if (other.is_object() && other.contains("follow")) other["epochs"] = job["epochs"];
      expect_same_job(output, other, job);
      fail(ErrorCode::kBadData, "{} is missing or damaged, so the job cannot go on",
           quote(output.follow_path().native()));
    }
  }
  plan = plan_from_first_files(options);
  std::random_device random;
  write_whole_file(output.follow_path(),
                   json_text({{"job", job},
                              {"run", std::uniform_int_distribution<uint64_t>(1)(random)},
                              {"overwrites", options.overwrite},
                              {"plan", message_json(plan)}}));
  output.mark_report(/*is_unfinished=*/true);
  return plan;
}

}  // namespace

FollowedRun::FollowedRun(const OutputFolder& output) {
  const Json stored = read_json(output.follow_path());
  run = number_at<uint64_t>(stored, "run").value_or(0);
  if (run == 0 || !stored.contains("job") || !stored["job"].is_object())
    fail(ErrorCode::kBadData, "{} is damaged", quote(output.follow_path().native()));
  Json labelled = stored["job"];
  labelled["run"] = run;
  inputs = checkpoint_inputs(std::move(labelled));
}

bool FollowedRun::replaces_checkpoints_in(const OutputFolder& output) const {
  const std::optional<CheckpointManifest> newest = newest_manifest(output.checkpoints_path());
  return newest && newest->head.inputs() != inputs;
}

TrainingPlan plan_to_follow(const TrainOptions& options, int trainers) {
  if (options.shrink_after) {
    log(LogLevel::kWarning,
        "--shrink-after counts runs, so it has no effect with --follow; use --max-rows");
  }
  TrainingPlan plan = stored_or_new_plan(options);
  add_cluster(options, trainers, plan);
  const OutputFolder output(options.output);
  if (FollowedRun(output).replaces_checkpoints_in(output)) plan.clear_saved_slices();
  return plan;
}

DataFiles followed_files(const TrainOptions& options, const std::vector<std::string>& names) {
  DataFiles files{{}, options.data.pipe_command};
  for (const std::string& name : names)
    files.paths.push_back(std::filesystem::path(options.data.paths.front()) / name);
  files.listing = std::make_shared<FileListing>(options.data.paths, files.paths);
  return files;
}

}  // namespace flotilla::job

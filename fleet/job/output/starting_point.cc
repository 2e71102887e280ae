#include "flotilla/fleet/job/output/starting_point.h"

#include "flotilla/fleet/job/records/resume_point.h"
#include "flotilla/pserver/checkpoint/files.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/trainer/checkpoint/positions.h"

namespace flotilla::job {
namespace {

// A job of an early release has no such hashes, and is taken at its word.
bool hash_differs(const Json& old, const Json& job, const char* key) {
  return !text_at(old, key).empty() && text_at(old, key) != text_at(job, key);
}

// Asking for more epochs does not make it another job. A single epoch held no rows out, so more
// then mean another plan.
bool may_change(const std::string& key, const Json& old, const Json& job) {
  const Json before = old.value(key, Json());
  const Json now = job.value(key, Json());
  if (key == "epochs") return !before.is_number() || !now.is_number() || before < now;
  if (key == "holdout") return before.is_null() && number_at<int64_t>(old, "judged_epochs") <= 1;
  return key == "contents" || key == "best_by" || key == "judged_epochs" || key == "plan";
}

std::vector<std::string> differences(const Json& old, const Json& job) {
  if (!old.is_object()) return {"no readable job.json"};
  std::vector<std::string> found;
  Json keys = job;
  keys.update(old);
  for (const auto& [key, unused] : keys.items()) {
    const Json before = old.value(key, Json());
    const Json now = job.value(key, Json());
    if (before == now || may_change(key, old, job)) continue;
    const auto shown = [&key](const Json& value) {
      return !value.is_null() ? value.dump() : (key == "holdout" ? "0" : "unset");
    };
    found.push_back(key == "data" || key == "slots" || key == "init_from"
                        ? "other " + key
                        : fmt::format("{} {} instead of {}", key, shown(before), shown(now)));
  }
  if (!found.empty()) return found;
  if (hash_differs(old, job, "contents"))
    return {text_at(job, "init_from").empty() ? "other data" : "other data or init_from"};
  // The models that lost to the best one are gone, so they cannot be judged on other rows.
  if (job["keep_best"] == true && hash_differs(old, job, "best_by") &&
      number_at<int64_t>(old, "judged_epochs") > 1)
    return {"a best epoch that was chosen on other --eval-data"};
  return {};
}

// What was trained under one plan cannot go on under another.
bool has_same_plan(const Json& old, const Json& job) {
  return old.value("plan", Json()) == job.value("plan", Json()) &&
         old.value("holdout", Json()) == job.value("holdout", Json());
}

Json without_plan(Json job) {
  job.erase("plan");
  job.erase("holdout");
  return job;
}

// The run that saved a folder's newest checkpoint.
struct CheckpointedRun {
  Json job;  // As much of its identity as the checkpoint tells. It has no "epochs".
  ResumePoint point = ResumePoint();
};

std::optional<CheckpointedRun> checkpointed_run(const OutputFolder& output, const Json& job) {
  const std::optional<CheckpointManifest> newest = newest_manifest(output.checkpoints_path());
  if (!newest) return std::nullopt;
  CheckpointedRun run{Json::parse(newest->head.inputs(), nullptr, false)};
  if (!run.job.is_object() ||
      checkpoint_inputs(without_plan(run.job)) != checkpoint_inputs(without_plan(job)))
    return run;
  run.point = ResumePoint(position_from(newest->trainers.front().head));
  run.job["contents"] = run.point.state.contents();
  run.job["best_by"] = run.point.state.best().eval_data();
  run.job["judged_epochs"] = run.point.finished_epochs;
  return run;
}

Json finished_job_in(const OutputFolder& output) {
  Json old = output.job();
  if (old.is_object()) old["judged_epochs"] = old.value("epochs", Json());
  return old;
}

// A scheduler starts a job again with the same command, so `overwrite` must not discard the work of
// the very run that it began.
bool is_interrupted_overwrite(const OutputFolder& output, const Json& job) {
  std::optional<CheckpointedRun> run = checkpointed_run(output, job);
  if (!run || !run->point.state.overwrites()) return false;
  const ResumePoint& point = run->point;
  run->job["epochs"] = point.begun_epochs();
  return differences(run->job, job).empty() && has_same_plan(run->job, job) &&
         exists(output.draft(point.state.run()).path()) &&
         has_whole_checkpoint(output.checkpoints_path());
}

// Checkpoints come first. If the finished job, `old`, differs from them, it was being overwritten.
void expect_same_work(const OutputFolder& output, const Json& old, const Json& job) {
  if (std::optional<CheckpointedRun> run = checkpointed_run(output, job)) {
    if (run->job.is_object()) {
      const bool is_finished_run =
          is_same_training(old, run->job) &&
          (run->point.state.is_last() || old.value("epochs", Json()) <= run->point.finished_epochs);
      run->job["epochs"] = (is_finished_run ? old : job).value("epochs", Json());
    }
    expect_same_job(output, run->job, job);
  } else if (output.holds_a_result()) {
    expect_same_job(output, old, job);
  }
}

}  // namespace

void expect_same_job(const OutputFolder& output, const Json& old, const Json& job) {
  const std::vector<std::string> changes = differences(old, job);
  if (changes.empty()) return;
  fail(ErrorCode::kConfiguration,
       "{} holds a different job, with {}; choose another --output, or pass --overwrite",
       quote(output.path().native()), join(changes));
}

Json with_known_fingerprint(const OutputFolder& output, Json job) {
  const std::string contents = text_at(job, "contents");
  if (const std::optional<CheckpointedRun> other = checkpointed_run(output, job)) {
    Json renamed = job;
    renamed["data"] = text_at(other->job, "data");
    const std::optional<CheckpointedRun> run = checkpointed_run(output, renamed);
    if (run && run->point.state.contents() == contents) return renamed;
  }
  if (const Json old = output.job(); text_at(old, "contents") == contents)
    job["data"] = text_at(old, "data");
  return job;
}

StartingPoint starting_point_for(const OutputFolder& output, const Json& job, bool overwrite) {
  if (overwrite) {
    const bool replaces_checkpoints = !checkpoints_in(output.checkpoints_path()).empty() &&
                                      !is_interrupted_overwrite(output, job);
    return replaces_checkpoints ? StartingPoint::kAfresh : StartingPoint::kResume;
  }
  const Json old = finished_job_in(output);
  if (differences(old, job).empty() && has_same_plan(old, job) &&
      old.value("epochs", Json()) == job["epochs"] && output.summary() &&
      output.has_whole_model() && output.has_whole_state())
    return StartingPoint::kFinished;
  expect_same_work(output, old, job);
  const std::optional<CheckpointedRun> run = checkpointed_run(output, job);
  return run && !has_same_plan(run->job, job) ? StartingPoint::kAfresh : StartingPoint::kResume;
}

void refuse_other_job(const OutputFolder& output, const Json& job) {
  const Json old = finished_job_in(output);
  if (!differences(old, job).empty() || !output.summary()) expect_same_work(output, old, job);
}

Json newest_job_in(const OutputFolder& output) {
  const std::optional<CheckpointManifest> newest = newest_manifest(output.checkpoints_path());
  return newest ? Json::parse(newest->head.inputs(), nullptr, false) : output.job();
}

std::string checkpoint_inputs(Json job) {
  for (const char* key : {"epochs", "contents", "best_by", "judged_epochs"}) job.erase(key);
  return job.dump();
}

bool is_same_training(const Json& old, const Json& job) {
  return old.is_object() && checkpoint_inputs(old) == checkpoint_inputs(job) &&
         !hash_differs(old, job, "contents");
}

}  // namespace flotilla::job

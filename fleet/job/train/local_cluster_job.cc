#include "flotilla/fleet/job/output/output_folder.h"
#include "flotilla/fleet/job/output/starting_point.h"
#include "flotilla/fleet/job/train/handoff.h"
#include "flotilla/fleet/job/train/identity.h"
#include "flotilla/fleet/job/train/job_schema.h"
#include "flotilla/fleet/job/train/plan.h"
#include "flotilla/fleet/job/train/settings.h"
#include "flotilla/fleet/train.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/trainer/data/bytes/content_hash.h"

namespace flotilla::job {

struct LocalClusterJob::State {
  TrainOptions options;
  OutputFolder output;
  bool has_written_handoff = false;
};

LocalClusterJob::LocalClusterJob(const TrainOptions& options) {
  check_options(options);
  if (options.follow)
    fail(ErrorCode::kConfiguration,
         "the processes of a job with --follow claim its output themselves");
  if (options.data_sharded) {
    fail(ErrorCode::kConfiguration,
         "--data-sharded is for trainers that each have their own files, but with --server-num and "
         "--worker-num all see the same");
  }
  state_ = std::make_unique<State>(State{with_format(options), OutputFolder(options.output)});
  list_data(state_->options);
}

LocalClusterJob::~LocalClusterJob() {
  std::error_code ignored;
  if (state_->has_written_handoff) std::filesystem::remove(state_->output.handoff_path(), ignored);
}

std::optional<TrainSummary> LocalClusterJob::claim_output(int trainers) {
  OutputFolder& output = state_->output;
  output.claim();
  if (state_->options.overwrite) output.mark_report(/*is_unfinished=*/true);
  TrainingPlan plan = make_plan(state_->options, trainers);
  const TrainOptions options = options_under(plan, state_->options);
  const Json identity = read_identity(options, plan);
  // The processes then find a pipe command's output ready.
  if (!options.eval_data.pipe_command.empty()) hash_contents(options.eval_data);
  if (starting_point_for(output, with_known_fingerprint(output, identity), options.overwrite) ==
      StartingPoint::kFinished)
    return refresh_finished_job(options, identity, /*trainers=*/1, {});
  output.mark_report(/*is_unfinished=*/true);
  const DataSchema draft = DataSchema::parse(plan.schema());
  plan.set_schema(complete_schema_for(draft, options, nullptr, plan.is_early()).serialize());
  plan.set_is_handed_off(true);
  write_handoff(options, identity, plan);
  state_->has_written_handoff = true;
  return std::nullopt;
}

TrainSummary LocalClusterJob::summary() const {
  if (std::optional<TrainSummary> saved = state_->output.summary()) return std::move(*saved);
  fail(ErrorCode::kFailedPrecondition, "{} holds no finished job", quote(state_->options.output));
}

std::filesystem::path default_log_folder(const TrainOptions& options) {
  return OutputFolder(options.output).log_path();
}

}  // namespace flotilla::job

#include "flotilla/fleet/job/output/output_folder.h"
#include "flotilla/fleet/job/output/starting_point.h"
#include "flotilla/fleet/job/train/identity.h"
#include "flotilla/fleet/job/train/settings.h"
#include "flotilla/fleet/train.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/text/content_hash.h"

namespace flotilla::job {

struct LocalClusterJob::State {
  TrainOptions options;
  OutputFolder output;
  bool has_written_handoff = false;
};

LocalClusterJob::LocalClusterJob(const TrainOptions& options) {
  check_options(options);
  if (options.data_sharded) {
    fail(ErrorCode::kConfiguration,
         "--data-sharded is for trainers that each have their own files, but with --server-num and "
         "--worker-num all see the same");
  }
  state_ = std::make_unique<State>(State{options, OutputFolder(options.output)});
  list_data(state_->options);
}

LocalClusterJob::~LocalClusterJob() {
  std::error_code ignored;
  if (state_->has_written_handoff) std::filesystem::remove(state_->output.handoff_path(), ignored);
}

std::optional<TrainSummary> LocalClusterJob::claim_output() {
  const TrainOptions& options = state_->options;
  OutputFolder& output = state_->output;
  output.claim();
  if (options.overwrite) output.mark_report(/*is_unfinished=*/true);
  const Json identity =
      job_identity(options, {fingerprint_of(options.data), hash_contents(options.data),
                             options.keep_best ? hash_contents(options.eval_data) : 0});
  if (starting_point_for(output, with_known_fingerprint(output, identity), options.overwrite) ==
      StartingPoint::kFinished)
    return refresh_finished_job(options, identity, /*trainers=*/1, {});
  output.mark_report(/*is_unfinished=*/true);
  write_whole_file(output.handoff_path(),
                   json_text({{"job", identity}, {"schema", schema_for(options).serialize()}}));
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

#include "flotilla/fleet/job/output/output_folder.h"
#include "flotilla/fleet/job/train/identity.h"
#include "flotilla/fleet/job/train/settings.h"
#include "flotilla/fleet/train.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/trainer/data/files/input_files.h"

namespace flotilla::job {

struct LocalClusterJob::State {
  TrainOptions options;
  Json identity;
  OutputFolder output;
  bool has_written_schema = false;
};

LocalClusterJob::LocalClusterJob(const TrainOptions& options) {
  check_options(options);
  if (options.data_sharded) {
    fail(ErrorCode::kConfiguration,
         "--data-sharded is for trainers that each have their own files, but with --server-num and "
         "--worker-num all see the same");
  }
  Json identity = job_identity(options, fingerprint_of(list_files(options.data)));
  list_files(options.eval_data);  // It throws if a file is missing.
  state_ =
      std::make_unique<State>(State{options, std::move(identity), OutputFolder(options.output)});
}

LocalClusterJob::~LocalClusterJob() {
  std::error_code ignored;
  if (state_->has_written_schema) std::filesystem::remove(state_->output.schema_path(), ignored);
}

std::optional<TrainSummary> LocalClusterJob::claim_output() {
  const TrainOptions& options = state_->options;
  OutputFolder& output = state_->output;
  if (const std::optional<TrainSummary> finished =
          output.claim(state_->identity, options.overwrite))
    return refresh_finished_job(options, *finished, {});
  write_whole_file(output.schema_path(), schema_for(options).serialize());
  state_->has_written_schema = true;
  if (options.overwrite) output.discard_checkpoints();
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

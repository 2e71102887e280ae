#include "flotilla/fleet/job/train/settings.h"

#include <algorithm>

#include "flotilla/fleet/job/follow/file_readiness.h"
#include "flotilla/fleet/job/output/output_folder.h"
#include "flotilla/fleet/job/records/records.h"
#include "flotilla/fleet/job/tuning/recipe.h"
#include "flotilla/fleet/rendezvous/layout.h"
#include "flotilla/pserver/policy/policies.h"
#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/text.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/formats/file_format.h"
#include "flotilla/trainer/models/ready_model.h"
#include "flotilla/trainer/paddle/saved_files.h"

namespace flotilla::job {
namespace {

// When a job starts again, its files may all be gone, and files of other kinds may have come.
std::string format_to_follow(const TrainOptions& options) {
  const DataFiles files{data_files_in(options.data.paths.front()), options.data.pipe_command};
  const Json stored = read_json(OutputFolder(options.output).follow_path());
  const std::string earlier = stored.contains("job") ? text_at(stored["job"], "format") : "";
  const auto is_as_earlier = [&](const std::string& path) {
    return format_named_by(path) == earlier;
  };
  const bool is_kept =
      !options.overwrite || files.paths.empty() || std::ranges::any_of(files.paths, is_as_earlier);
  return !earlier.empty() && is_kept ? earlier : format_named_by(files);
}

}  // namespace

TrainChoices train_choices() {
  return {.formats = format_names(),
          .models = model_names(),
          .optimizers = optimizer_names(),
          .losses = {"logistic", "squared", "softmax"},
          .modes = mode_names()};
}

bool holds_rows_out(const TrainOptions& options) {
  if (options.holdout) return *options.holdout != 0;
  return options.epochs != 1 && !options.keep_best && !options.follow;
}

double publishing_interval_for(const TrainOptions& options) {
  constexpr double kUsualSeconds = 10;
  return options.publish_every.value_or(kUsualSeconds);
}

// Each version is made of a checkpoint's weights.
CheckpointOptions checkpoint_options_for(const TrainOptions& options) {
  const OutputFolder output(options.output);
  CheckpointOptions checkpoints{.folder = output.checkpoints_path(),
                                .every_seconds = options.checkpoint_interval,
                                .every_steps = options.checkpoint_every,
                                .keep = options.keep_checkpoints,
                                .grace_seconds = options.grace,
                                .rejoin = !options.follow};
  if (!publishes(options)) return checkpoints;
  checkpoints.versions_folder = output.published_path();
  const double interval = publishing_interval_for(options);
  if (checkpoints.every_seconds == 0 || checkpoints.every_seconds > interval)
    checkpoints.every_seconds = interval;
  return checkpoints;
}

std::vector<Place> places_for(const TrainOptions& options) {
  if (!options.uses_gpu) return {};
  const std::vector<int>& listed = options.gpus;
  if (listed.size() == 1) return {CUDAPlace(listed.front())};
  const auto is_dealt = [](int id) { return CUDAPlace(id) == CUDAPlace(); };
  if (listed.empty() || (environment(kRestartsVariable) && std::ranges::any_of(listed, is_dealt)))
    return {CUDAPlace()};
  fail(ErrorCode::kConfiguration,
       "--gpus lists several, which only a launcher can deal out; give this trainer one, or give "
       "the list to what launches it");
}

int64_t restarts_by_launcher() {
  return parse_number<int64_t>(environment(kRestartsVariable).value_or("")).value_or(0);
}

bool continues_a_job(const TrainOptions& options) {
  return !options.init_from.empty() && !paddle::SavedFiles::find(options.init_from);
}

std::filesystem::path initial_state(const TrainOptions& options) {
  return continues_a_job(options) ? OutputFolder(options.init_from).state_path()
                                  : std::filesystem::path(options.init_from);
}

ScoreOptions eval_options_for(const TrainOptions& options, const std::filesystem::path& model) {
  return {.model_dir = model,
          .data = options.eval_data,
          .max_bad_rows = options.max_bad_rows,
          .allow_drift = options.allow_drift,
          .group = options.group};
}

TrainOptions with_format(TrainOptions options) {
  if (!options.schema.format.empty()) return options;
  options.schema.format = options.follow && !options.data.paths.empty()
                              ? format_to_follow(options)
                              : format_named_by(expand_paths(options.data));
  return options;
}

}  // namespace flotilla::job

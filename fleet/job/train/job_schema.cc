#include "flotilla/fleet/job/train/job_schema.h"

#include "flotilla/fleet/job/output/output_folder.h"
#include "flotilla/fleet/job/train/next_day.h"
#include "flotilla/fleet/job/train/settings.h"
#include "flotilla/fleet/job/tuning/calibration.h"
#include "flotilla/pserver/checkpoint/files.h"
#include "flotilla/trainer/checkpoint/positions.h"
#include "flotilla/trainer/data/schema_factory/infer_schema.h"
#include "flotilla/trainer/scoring/scorer.h"

namespace flotilla::job {
namespace {

// A checkpoint holds no schema, so a job that an early release began must make the one that it had.
int schema_version_for(const TrainOptions& options) {
  if (options.output.empty() || options.overwrite || options.no_checkpoints) return kSchemaVersion;
  const std::optional<CheckpointManifest> newest =
      newest_manifest(OutputFolder(options.output).checkpoints_path());
  return newest && position_from(newest->trainers.front().head).has_early_order ? 0
                                                                                : kSchemaVersion;
}

SurveyOptions survey_options_for(const TrainOptions& options, TrainerGroup* trainers) {
  return {.group = trainers,
          .is_sharded = options.data_sharded,
          .skips_bad_rows = options.max_bad_rows != 0};
}

DataSchema survey_next_day(const DataSchema& draft, const TrainOptions& options,
                           SurveyOptions how) {
  DriftCheck drift(SchemaAccess::of(draft), options.allow_drift,
                   !options.data.pipe_command.empty());
  drift.check_only_spellings();
  how.drift = &drift;
  return with_profiles_of(draft, options.data, how);
}

}  // namespace

DataSchema draft_schema_for(const TrainOptions& options, bool is_early) {
  if (!continues_a_job(options))
    return draft_schema(options.data, options.schema, schema_version_for(options));
  const DataSchema earlier =
      load_schema(OutputFolder(options.init_from).model_path()).with_layout(options.schema.layout);
  return is_early || options.data.paths.empty() ? earlier : draft_next_day(earlier, options);
}

DataSchema complete_schema_for(const DataSchema& draft, const TrainOptions& options,
                               TrainerGroup* trainers, bool is_early, bool is_quiet) {
  SurveyOptions how = survey_options_for(options, trainers);
  how.is_quiet = is_quiet;
  // The shuffle needs a copy anyway. But trainers that share files on several machines each survey
  // other rows than they train on, and a job of an early release shuffles in its own way.
  how.keeps_decoded_copies =
      !options.no_shuffle && schema_version_for(options) != 0 &&
      (trainers == nullptr || trainers->worker_num() == 1 || options.data_sharded);
  // Parameters that were learnt elsewhere, or by an early release, expect neither.
  const bool starts_afresh = options.init_from.empty() && !is_early;
  how.scales_values = starts_afresh;
  Schema schema = SchemaAccess::of(continues_a_job(options)
                                       ? survey_next_day(draft, options, how)
                                       : complete_schema(draft, options.data, options.schema, how));
  if (options.negative_rate != 1 && label_columns(schema).size() > 1)
    fail(ErrorCode::kConfiguration, "--negative-rate is only for one label");
  schema.mutable_label()->set_negative_rate(options.negative_rate == 1 ? 0 : options.negative_rate);
  if (starts_afresh && !schema.label().means().empty())
    set_calibrations(base_calibration(schema, 1), schema);
  // With a slope of 0, as after a day with no signal, nothing could ever be learnt.
  constexpr double kLeastSlope = 0.1;
  for (double& slope : *schema.mutable_label()->mutable_slopes())
    slope = std::max(slope, kLeastSlope);
  return SchemaAccess::make(std::move(schema));
}

DataSchema for_scoring(const DataSchema& schema) {
  Schema lenient = SchemaAccess::of(schema);
  lenient.set_weights_are_optional(true);
  // Batches then feed weights, which test rows may have even if the training rows have none.
  if (!has_weights(lenient)) lenient.mutable_label()->set_mean_weight(1);
  return SchemaAccess::make(std::move(lenient));
}

void refuse_drifted_eval_data(const DataSchema& schema, const TrainOptions& options,
                              TrainerGroup& trainers) {
  const Schema trained = SchemaAccess::of(for_scoring(schema));
  const DriftCheck drift(trained, options.allow_drift, !options.eval_data.pipe_command.empty());
  if (options.eval_data.paths.empty()) return;
  SurveyOptions how = survey_options_for(options, &trainers);
  how.insists_on_format = false;
  how.drift = &drift;
  drift.check(survey_files(options.eval_data, trained, how).profiles(), "--eval-data");
}

}  // namespace flotilla::job

#include "flotilla/fleet/job/train/job_schema.h"

#include "flotilla/fleet/job/output/output_folder.h"
#include "flotilla/fleet/job/train/settings.h"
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

}  // namespace

DataSchema draft_schema_for(const TrainOptions& options) {
  if (continues_a_job(options))
    return load_schema(options.init_from).with_layout(options.schema.layout);
  return draft_schema(options.data, options.schema, schema_version_for(options));
}

DataSchema complete_schema_for(const DataSchema& draft, const TrainOptions& options,
                               TrainerGroup* trainers) {
  SurveyOptions how = survey_options_for(options, trainers);
  // The shuffle needs a copy anyway. But trainers that share files on several machines each survey
  // other rows than they train on, and a job of an early release shuffles in its own way.
  how.keeps_decoded_copies =
      !options.no_shuffle && schema_version_for(options) != 0 &&
      (trainers == nullptr || trainers->worker_num() == 1 || options.data_sharded);
  if (!continues_a_job(options)) return complete_schema(draft, options.data, options.schema, how);
  DriftCheck drift(SchemaAccess::of(draft), options.allow_drift,
                   !options.data.pipe_command.empty());
  drift.check_only_spellings();
  how.drift = &drift;
  return with_profiles_of(draft, options.data, how);
}

void refuse_drifted_eval_data(const DataSchema& schema, const TrainOptions& options,
                              TrainerGroup& trainers) {
  const Schema& trained = SchemaAccess::of(schema);
  const DriftCheck drift(trained, options.allow_drift, !options.eval_data.pipe_command.empty());
  if (options.eval_data.paths.empty()) return;
  SurveyOptions how = survey_options_for(options, &trainers);
  how.insists_on_format = false;
  how.drift = &drift;
  drift.check(survey_files(options.eval_data, trained, how).profiles(), "--eval-data");
}

}  // namespace flotilla::job

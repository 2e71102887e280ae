// Makes a job's schema, and checks the evaluation data against it. The options' data must be
// listed. If `trainers` is not null, every trainer must make the call, and they share the reading.
#pragma once

#include "flotilla/fleet/train.h"

namespace flotilla::job {

// Returns a schema that has the model's inputs: one that follows the job that this one continues,
// or else a draft from the data. `is_early` says that an early release began the job.
DataSchema draft_schema_for(const TrainOptions& options, bool is_early = false);

// Reads all the training rows, and returns the schema that the job trains with.
DataSchema complete_schema_for(const DataSchema& draft, const TrainOptions& options,
                               TrainerGroup* trainers, bool is_early, bool is_quiet = false);

// Returns the schema by which evaluation data is read. Its rows need no weights.
DataSchema for_scoring(const DataSchema& schema);

// Throws if a column of the evaluation data is not of the kind that training has.
void refuse_drifted_eval_data(const DataSchema& schema, const TrainOptions& options,
                              TrainerGroup& trainers);

}  // namespace flotilla::job

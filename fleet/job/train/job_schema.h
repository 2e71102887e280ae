// Makes a job's schema, and checks the evaluation data against it. The options' data must be
// listed. If `trainers` is not null, every trainer must make the call, and they share the reading.
#pragma once

#include "flotilla/fleet/train.h"

namespace flotilla::job {

// Returns a schema that has the model's inputs: that of the job that this one continues, or else a
// draft from the data.
DataSchema draft_schema_for(const TrainOptions& options);

// Reads all the training rows, and returns the schema that the job trains with.
DataSchema complete_schema_for(const DataSchema& draft, const TrainOptions& options,
                               TrainerGroup* trainers);

// Throws if a column of the evaluation data is not of the kind that training has.
void refuse_drifted_eval_data(const DataSchema& schema, const TrainOptions& options,
                              TrainerGroup& trainers);

}  // namespace flotilla::job

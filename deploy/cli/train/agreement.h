// What the trainers of `flotilla train` settle among themselves. All must make each call.
#pragma once

#include "flotilla/deploy/cli/results.h"
#include "flotilla/deploy/cli/train/train_options.h"
#include "flotilla/trainer/trainer_group.h"

namespace flotilla {

// In rank order.
std::vector<Json> gather_json(const Json& own, TrainerGroup& trainers);

// The job's identity. Throws if the trainers' options or files differ.
Json agree_on_job(const TrainOptions& options, TrainerGroup& trainers);

// That of the first trainer that has seen a row.
DataSchema agree_on_schema(const DataSchema& own, TrainerGroup& trainers);

}  // namespace flotilla

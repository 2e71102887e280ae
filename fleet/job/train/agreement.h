// What a job's trainers settle among themselves. Every trainer must make each call.
#pragma once

#include "flotilla/fleet/job/records/text.h"
#include "flotilla/fleet/train.h"
#include "flotilla/trainer/trainer_group.h"

namespace flotilla::job {

// Returns every trainer's value, in rank order.
std::vector<Json> gather_json(const Json& own, TrainerGroup& trainers);

// Returns the job's identity. Throws if the trainers' options or files differ.
Json agree_on_job(const TrainOptions& options, TrainerGroup& trainers);

// Returns the schema of the first trainer that has seen a row.
DataSchema agree_on_schema(const DataSchema& own, TrainerGroup& trainers);

}  // namespace flotilla::job

// What a job's trainers settle among themselves. Every trainer must make each call.
#pragma once

#include "flotilla/fleet/job/records/text.h"
#include "flotilla/fleet/train.h"
#include "flotilla/trainer/trainer_group.h"

namespace flotilla::job {

// Returns every trainer's value, in rank order.
std::vector<Json> gather_json(const Json& own, TrainerGroup& trainers);

// Returns the fingerprint of the data, which must be listed. Throws if the trainers' options or
// files differ.
uint64_t agree_on_settings(const TrainOptions& options, TrainerGroup& trainers);

// Reads all of the listed files between them, and returns the hash of their contents.
uint64_t agree_on_contents(const DataFiles& files, bool is_sharded, TrainerGroup& trainers);

// Returns the schema of the first trainer that has seen a row.
DataSchema agree_on_schema(const DataSchema& own, TrainerGroup& trainers);

}  // namespace flotilla::job

#pragma once

#include "flotilla/trainer/data/data_files.h"
#include "flotilla/trainer/trainer_group.h"

namespace flotilla {

// Returns a hash of every byte of listed files, or of all that their pipe command prints. From then
// on, their readers accept no other contents. If `group` is not null, all its trainers must call
// this together, and each reads some of the files.
uint64_t hash_contents(const DataFiles& files, TrainerGroup* group = nullptr);

}  // namespace flotilla

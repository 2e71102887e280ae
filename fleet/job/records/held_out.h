// Whether the rows that a job is evaluated on are really kept from its training.
#pragma once

#include "flotilla/trainer/data/data_files.h"

namespace flotilla::job {

// Takes listed files, and returns false if a path was given as both. Throws if a file is among both
// in any other way, since a glob or a folder has then taken it by accident.
bool is_held_out(const DataFiles& eval_data, const DataFiles& data);

// Returns the word that goes before the name of a metric.
inline const char* evaluation_word(bool is_held_out) {
  return is_held_out ? "held-out" : "training-set";
}

}  // namespace flotilla::job

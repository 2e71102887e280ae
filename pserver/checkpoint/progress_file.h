// How whatever restarts a job learns that the job is getting somewhere, and so deserves more
// restarts. It names a file in the environment, and the job makes that file at each checkpoint.
#pragma once

#include <fstream>

#include "flotilla/runtime/base/environment.h"

namespace flotilla {

inline constexpr const char* kProgressFileVariable = "FLOTILLA_PROGRESS_FILE";

// Makes the file, if one is named. A failure costs only restarts, so it is not an error.
inline void announce_checkpoint() {
  if (const std::optional<std::string> path = environment(kProgressFileVariable))
    std::ofstream(*path, std::ios::app).close();
}

}  // namespace flotilla

#pragma once

#include "flotilla/fleet/tools.h"

namespace flotilla::job {

// Saves the model by itself, with its tables in `options.dtype`, and logs what that has cost.
// Returns the path of its file.
std::string export_smaller_model(const ExportOptions& options);

}  // namespace flotilla::job

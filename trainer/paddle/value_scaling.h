// Moves the scaling of ids' values, which Flotilla's reader does, into an exported program.
#pragma once

#include <vector>

#include "flotilla/trainer/inference_model.h"

namespace flotilla::paddle {

// Returns a model that takes the values as a file has them. Its program suits only
// `export_program` with the same `ids`, since it looks factors up by an id's row number.
InferenceModel with_value_scaling(const InferenceModel& model, const std::vector<int64_t>& ids);

}  // namespace flotilla::paddle

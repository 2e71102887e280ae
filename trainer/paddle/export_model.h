// Writing a model for other systems. docs/exchange.md gives the files. Both return their paths.
#pragma once

#include "flotilla/trainer/inference_model.h"

namespace flotilla {

// One error names all that Paddle has no form for.
std::vector<std::string> export_for_paddle(const InferenceModel& model,
                                           const std::filesystem::path& prefix);

std::vector<std::string> export_for_numpy(const InferenceModel& model,
                                          const std::filesystem::path& prefix);

}  // namespace flotilla

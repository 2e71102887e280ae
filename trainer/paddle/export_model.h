// Writes a model for other systems to use. docs/exchange.md describes the files. Every file's path
// starts with `prefix`. An existing file is replaced only with `overwrite`, and only once all the
// new ones are written.
#pragma once

#include "flotilla/trainer/inference_model.h"

namespace flotilla {

// Writes an inference model that Paddle can load, and returns the files' paths. If Paddle cannot
// express the model, this throws one error that names every cause.
std::vector<std::string> export_for_paddle(const InferenceModel& model,
                                           const std::filesystem::path& prefix,
                                           bool overwrite = false);

// Writes the model's parameters as NumPy arrays, and returns the files' paths.
std::vector<std::string> export_for_numpy(const InferenceModel& model,
                                          const std::filesystem::path& prefix,
                                          bool overwrite = false);

}  // namespace flotilla

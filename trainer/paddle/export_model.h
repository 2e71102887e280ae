// Writes a model for other systems to use. docs/exchange.md describes the files. Every file's path
// starts with `prefix`. An existing file is replaced only with `overwrite`, and only once all the
// new ones are written.
#pragma once

#include "flotilla/trainer/inference_model.h"

namespace flotilla {

// Maps the names of some of a model's feeds to those that they are to have in Paddle.
using FeedNames = std::map<std::string, std::string>;

// Writes an inference model that Paddle can load, and returns the files' paths. If Paddle cannot
// express the model, this throws one error that names every cause.
std::vector<std::string> export_for_paddle(const InferenceModel& given,
                                           const std::filesystem::path& prefix,
                                           bool overwrite = false,
                                           const FeedNames& feed_names = {});

// Writes the model's parameters as NumPy arrays, and returns the files' paths.
std::vector<std::string> export_for_numpy(const InferenceModel& model,
                                          const std::filesystem::path& prefix,
                                          bool overwrite = false);

}  // namespace flotilla

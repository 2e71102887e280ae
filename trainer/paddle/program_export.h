// Converts an inference model's program to Paddle's format.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "flotilla/runtime/desc.h"
#include "flotilla/trainer/paddle/export_model.h"

namespace flotilla::paddle {

struct ExportedProgram {
  // The contents of the .pdmodel file.
  std::string serialized;
  // The variables that the parameter file must hold. The keys are their names in Paddle, which is
  // also their order in the file. Each value has Flotilla's name and the shape in Paddle.
  std::map<std::string, VarDesc> parameters;
};

// Each table becomes a dense embedding, whose row 0 is zeros and whose row i + 1 belongs to ids[i].
// `ids` must be sorted. If Paddle cannot express the program, this throws one kInvalidArgument
// error that names every cause.
ExportedProgram export_program(const InferenceModel& model, const std::vector<int64_t>& ids,
                               const FeedNames& feed_names = {});

}  // namespace flotilla::paddle

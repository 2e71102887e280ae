// Saving what prediction needs, and loading it in any process.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "flotilla/runtime/program.h"
#include "flotilla/runtime/scope.h"
#include "flotilla/runtime/table_options.h"

namespace flotilla {

struct SaveOptions {
  std::optional<Scope> scope = {};                   // The global scope by default.
  std::map<std::string, std::string> metadata = {};  // Kept with the model, for its loader.
  RowFilters row_filters = {};
};

// Saves the ops that compute `targets` from `feeds`, and their parameters. On a trainer these
// stream from the servers. A model already in `folder` stays whole until the new one replaces it.
void save_inference_model(const std::filesystem::path& folder, const std::vector<Variable>& feeds,
                          const std::vector<Variable>& targets, const SaveOptions& options = {});

// Run it with `executor.run(model.program, feed, model.targets, model.scope)`. An id that was never
// trained reads as zeros.
struct InferenceModel {
  Program program = {};
  Scope scope = {};
  std::vector<std::string> feed_names = {};
  std::vector<Variable> targets = {};
  std::map<std::string, std::string> metadata = {};
};

// It also opens an inference model of Paddle's, by its folder or its prefix.
InferenceModel load_inference_model(const std::filesystem::path& folder);

}  // namespace flotilla

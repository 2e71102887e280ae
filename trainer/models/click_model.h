// The ready-made models of `flotilla train`, built from the public layers.
#pragma once

#include <string>
#include <vector>

#include "flotilla/runtime/program.h"
#include "flotilla/trainer/data/format.h"

namespace flotilla {

struct ModelOptions {
  std::string name;
  int64_t embedding_dim = 16;
  std::vector<int64_t> hidden = {128, 64};
  DataType dtype = kFloat32;
};

struct ClickModel {
  std::vector<Variable> inputs;  // All but the label.
  Variable probability;
  Variable loss;
};

std::vector<std::string> model_names();

// Adds the model to the default programs. It is fed by a BatchReader.
ClickModel build_click_model(const Schema& schema, const ModelOptions& options);

}  // namespace flotilla

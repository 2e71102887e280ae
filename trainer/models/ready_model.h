// The ready-made models of `flotilla train`, built from the public layers.
#pragma once

#include <string>
#include <vector>

#include "flotilla/trainer/data/data_schema.h"
#include "flotilla/trainer/model_options.h"

namespace flotilla {

// The parts that a model adds up to make its logits.
struct ModelParts {
  bool linear;        // A weight for each id and number.
  bool interactions;  // The products of all pairs of embeddings.
  bool deep;          // ReLU layers over the embeddings and numbers.
};

struct ReadyModel {
  std::vector<Variable> inputs;  // Every input except the label.
  Variable label;
  Variable logits;
  Variable loss;
};

std::vector<std::string> model_names();
ModelParts parts_of(const std::string& model_name);

// Adds the model to the default programs. They depend on the schema's columns and number of
// classes, and not on its scaling.
ReadyModel build_model(const DataSchema& schema, const ModelOptions& options);

// Adds what the model predicts to its program: probabilities, or a number in the label's own units.
Variable add_prediction(const ReadyModel& model, const DataSchema& schema);

}  // namespace flotilla

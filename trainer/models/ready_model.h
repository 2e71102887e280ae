// The ready-made models of `flotilla train`, built from the public layers.
#pragma once

#include <string>
#include <vector>

#include "flotilla/trainer/data/data_schema.h"
#include "flotilla/trainer/model_options.h"

namespace flotilla {

// The parts that a model adds up to make its logits.
struct ModelParts {
  bool has_embeddings() const { return interactions || deep; }

  bool linear;         // A weight for each id and number.
  bool interactions;   // The products of all pairs of embeddings.
  bool deep;           // ReLU layers over the embeddings and numbers.
  bool cross = false;  // The cross layers of DCN version 2, over the same.
};

// How each part of a model is trained.
struct PartSettings {
  // These three multiply the optimizer's learning rate.
  double weight_rate = 1;     // For the linear part's table.
  double embedding_rate = 1;  // For the table of embeddings.
  double dense_rate = 1;      // For every other parameter.

  // An embedding of a rarer id learns its few rows by heart. ModelOptions::min_count overrides it.
  int64_t embedding_min_count = 10;
};

// A model's own output is its logits. What training compares with the labels, and what a saved
// model predicts from, is slope * logits + offset, with the values in the schema's Label.
struct ReadyModel {
  std::vector<Variable> inputs;  // Those that the logits depend on.
  Variable label;
  Variable logits;
  std::vector<Variable> squared_embeddings;  // For each slot, with the shape [-1, the width].
};

inline int64_t embedding_dim_of(const ModelOptions& options) {
  constexpr int64_t kUsualWidth = 16;
  return options.embedding_dim.value_or(kUsualWidth);
}

std::vector<std::string> model_names();
ModelParts parts_of(const std::string& model_name);

// Adds the model to the default programs. They depend on the schema's columns and number of
// classes, and not on its scaling.
ReadyModel build_model(const DataSchema& schema, const ModelOptions& options,
                       const PartSettings& settings = {});

// Adds what the model predicts to its program: probabilities, or a number in the label's own units.
Variable add_prediction(const ReadyModel& model, const DataSchema& schema);

}  // namespace flotilla

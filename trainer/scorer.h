// Scoring parsed rows with a saved model.
#pragma once

#include "flotilla/trainer/data/rows/batch_builder.h"
#include "flotilla/trainer/inference_model.h"
#include "flotilla/trainer/predictor.h"

namespace flotilla {

struct TrainedModel {
  InferenceModel network;
  DataSchema schema;
};

// These take a model's folder, or the output folder above it.
TrainedModel load_trained_model(const std::filesystem::path& folder);
DataSchema load_schema(const std::filesystem::path& folder);

// A prediction for each row of a model's output.
std::vector<Prediction> predictions_in(const Tensor& output,
                                       const std::vector<std::string>& classes);

// Use one from one thread at a time.
class Scorer {
 public:
  // A product's last bits depend on its number of rows, so every batch is filled up to this many.
  static constexpr size_t kBatchRows = 32;

  explicit Scorer(const TrainedModel& model);

  std::vector<Prediction> score(std::span<const Row> rows);

 private:
  InferenceModel network_;
  std::vector<std::string> classes_;
  bool gives_probabilities_;
  BatchBuilder builder_;
  Executor executor_;
};

}  // namespace flotilla

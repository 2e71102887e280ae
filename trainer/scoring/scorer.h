// Scoring parsed rows with a saved model.
#pragma once

#include "flotilla/trainer/data/rows/batch_builder.h"
#include "flotilla/trainer/inference_model.h"
#include "flotilla/trainer/predictor.h"
#include "flotilla/trainer/saving/model_file.h"
#include "flotilla/trainer/saving/model_folder.h"

namespace flotilla {

class SparseTable;

struct TrainedModel {
  InferenceModel network;
  DataSchema schema;
  // Paddle's models say nothing of their inputs and outputs. Each feed is a slot of MultiSlot text,
  // and a prediction's `probabilities` are all of its row's outputs.
  bool is_raw = false;
  std::shared_ptr<const MappedValues> values = {};  // It is null for a model of Paddle's.
};

// Returns whether the model was saved with what it takes to score raw rows.
bool has_schema(const InferenceModel& network);

// The model must have a schema.
TrainedModel trained_model_of(const MappedModel& model);

// These two take a model's folder, or the output folder above it.
TrainedModel load_trained_model(const std::filesystem::path& folder,
                                MappedFile::Residence residence);
DataSchema load_schema(const std::filesystem::path& folder);

// The tables are valid for as long as the model's scope is.
std::vector<const SparseTable*> tables_of(const InferenceModel& network);

// Makes a prediction from each row of a model's output.
std::vector<Prediction> predictions_in(const Tensor& output, const DataSchema& schema);

// Scores rows with a model, so that a row's bits do not depend on the rows that come with it. Use a
// Scorer from one thread at a time.
class Scorer {
 public:
  // Every batch is padded to a multiple of the small size, so that no op takes a path for a few
  // rows. None is larger than the large size.
  static constexpr size_t kSmallBatchRows = 32;
  static constexpr size_t kLargeBatchRows = 256;

  explicit Scorer(const TrainedModel& model);

  std::vector<Prediction> score(std::span<const Row> rows);

 private:
  InferenceModel network_;
  DataSchema schema_;
  bool is_raw_;
  bool gives_probabilities_;
  BatchBuilder builder_;
  Executor executor_;
};

}  // namespace flotilla

#include "flotilla/trainer/models/objective.h"

#include <algorithm>
#include <cmath>

#include "flotilla/ops/layers.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/trainer/data/schema/schema.h"

namespace flotilla {
namespace {

constexpr const char* kSlopeFeed = "objective.slope";
constexpr const char* kOffsetFeed = "objective.offset";
constexpr const char* kRowWeightFeed = "objective.row_weight";
constexpr const char* kStepWeightFeed = "objective.step_weight";

Variable row_losses(Loss loss, const Variable& logits, const Variable& label) {
  if (loss == Loss::kSquared) return layers::square_error_cost(logits, label);
  if (loss == Loss::kSoftmax) return layers::softmax_with_cross_entropy(logits, label);
  return layers::sigmoid_cross_entropy_with_logits(logits, label);
}

// Every row has its own copy, so that threads can split the batch.
template <typename T>
Tensor repeated(const std::vector<double>& row, int64_t rows) {
  Tensor tensor;
  T* next = overwrite<T>(tensor, {rows, std::ssize(row)});
  for (int64_t i = 0; i < rows; ++i) next = std::ranges::copy(row, next).out;
  return tensor;
}

}  // namespace

Objective add_objective(const ReadyModel& model, const DataSchema& schema, double embedding_l2) {
  const auto input = [&](const char* name, int64_t width) {
    return layers::data(name, {-1, width}, schema.dtype());
  };
  const int64_t outputs = model.logits.shape()[1];
  const Variable sloped = layers::elementwise_mul(model.logits, input(kSlopeFeed, outputs));
  const Variable logits = layers::elementwise_add(sloped, input(kOffsetFeed, outputs));
  Variable losses = row_losses(schema.loss(), logits, model.label);
  const Variable loss = layers::mean(layers::elementwise_mul(losses, input(kRowWeightFeed, 1), 0));
  // A sum, so that a label's weights take the same steps however many others there are.
  if (losses.shape()[1] > 1) losses = layers::reduce_sum(losses, {1}, true);
  if (embedding_l2 != 0 && !model.squared_embeddings.empty()) {
    const Variable norms = layers::reduce_sum(layers::sum(model.squared_embeddings), {1}, true);
    losses = layers::elementwise_add(losses, layers::scale(norms, embedding_l2 / 2));
  }
  return {loss, layers::mean(layers::elementwise_mul(losses, input(kStepWeightFeed, 1)))};
}

ObjectiveFeed::ObjectiveFeed(const DataSchema& schema) : dtype_(schema.dtype()) {
  const Schema& stored = SchemaAccess::of(schema);
  const double negative_rate = stored.label().negative_rate();
  mean_weight_ = stored.label().mean_weight();
  for (int output = 0; output < output_count(stored); ++output) {
    const auto [slope, offset] = calibration_of(stored, output);
    slopes_.push_back(slope);
    offsets_.push_back(negative_rate == 0 ? offset : offset - std::log(negative_rate));
  }
}

void ObjectiveFeed::complete(Batch& batch, double step_factor) const {
  with_float_type(dtype_, [&]<typename T>(T) {
    Feed& feed = batch.feed;
    feed[kSlopeFeed] = repeated<T>(slopes_, batch.rows);
    feed[kOffsetFeed] = repeated<T>(offsets_, batch.rows);
    Tensor weights = repeated<T>({1}, batch.rows);
    if (const auto given = feed.extract(kWeightFeed)) {
      weights = given.mapped();
      for (T& weight : weights.mutable_values<T>()) weight = static_cast<T>(weight / mean_weight_);
    }
    feed[kRowWeightFeed] = weights;
    for (T& weight : weights.mutable_values<T>()) weight *= static_cast<T>(step_factor);
    feed[kStepWeightFeed] = std::move(weights);
  });
}

}  // namespace flotilla

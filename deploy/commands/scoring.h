#pragma once

#include "flotilla/runtime/tensor_access.h"
#include "flotilla/trainer/data/batch_reader.h"
#include "flotilla/trainer/metrics.h"

namespace flotilla {

// A row's score can depend, in its last bits, on the size of its batch, so all scoring uses one.
inline constexpr int64_t kScoringBatchSize = 1024;

// Adds the probabilities that a model gave a labelled batch.
inline void add_scores(const Batch& batch, const Tensor& probabilities, BinaryMetrics& metrics) {
  expect_tensor(probabilities, probabilities.dtype(), {batch.rows, 1}, "the model's output");
  with_float_type(probabilities.dtype(), [&]<typename T>(T) {
    const T* labels = data<T>(batch.feed.at(kLabelFeed));
    for (const T probability : probabilities.values<T>()) metrics.add(probability, *labels++ == 1);
  });
}

}  // namespace flotilla

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace flotilla {

// Chooses and sizes one of the ready-made models, which docs/models.md describes.
struct ModelOptions {
  std::string name = {};                      // lr, fm, dnn, wide-deep, deepfm or dcn.
  std::optional<int64_t> embedding_dim = {};  // By default it is 16, unless more does better.
  std::vector<int64_t> hidden = {128, 64};    // The sizes of the hidden layers.

  // The remaining settings apply to every table.

  // How often an id must be seen before it gets a row. By default that is 1 for linear weights, and
  // training chooses it for embeddings.
  std::optional<int64_t> min_count = {};
  double admit_probability = 1;  // The chance that each further sighting gives it a row.
  int64_t max_rows = 0;          // 0 sets no limit.
};

}  // namespace flotilla

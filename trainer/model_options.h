#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace flotilla {

// Chooses and sizes one of the ready-made models, which docs/models.md describes.
struct ModelOptions {
  std::string name = {};  // lr, fm, dnn, wide-deep or deepfm.
  int64_t embedding_dim = 16;
  std::vector<int64_t> hidden = {128, 64};  // The sizes of the hidden layers.

  // The remaining settings apply to every table.

  // How often an id must be seen before it gets a row. The default is 10 for embeddings, and 1 for
  // linear weights.
  std::optional<int64_t> min_count = {};
  double admit_probability = 1;  // The chance that each further sighting gives it a row.
  int64_t max_rows = 0;          // 0 sets no limit.
};

}  // namespace flotilla

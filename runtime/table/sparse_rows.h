#pragma once

#include <span>

#include "flotilla/runtime/table/id_index.h"
#include "flotilla/runtime/tensor.h"

namespace flotilla {

// Some rows of a table, such as an embedding's gradient.
struct SparseRows {
  Tensor ids = {};     // int64[n], all different.
  Tensor values = {};  // [n, width]
  Tensor counts = {};  // In a gradient, int64[n]: how often each id occurred.
};

// Adds up sparse rows. It keeps its working memory from one sum to the next.
class SparseRowsAdder {
 public:
  struct Term {
    const SparseRows* rows;
    double weight;
  };

  // out = the weighted sum of one or more gradients of one type and width, added in the order
  // given.
  // Their counts are added without weights.
  void add(std::span<const Term> terms, SparseRows& out);

 private:
  IdIndex index_;
};

}  // namespace flotilla

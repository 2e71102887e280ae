#pragma once

#include <span>

#include "flotilla/runtime/program/value.h"
#include "flotilla/runtime/table/sparse_rows_adder.h"

namespace flotilla {

// Combines gradients, whether dense or sparse. It keeps its working memory from one sum to the
// next.
class ValueAdder {
 public:
  struct Term {
    const Value* value;
    double weight;
  };

  // The team shares out large sums, and must outlive the adder. Its size changes no bit.
  explicit ValueAdder(ThreadTeam& team = ThreadTeam::alone()) : team_(&team) {}

  // Sets `out` to the weighted sum of one or more terms of one kind, type and shape, added in the
  // order given. `out` must not be one of the terms.
  void add(std::span<const Term> terms, Value& out);

  // Does what `add` does, after scaling the weights to add up to 1. Terms of weight 0 are left out,
  // unless every weight is 0.
  void average(std::span<const Term> terms, Value& out);

 private:
  ThreadTeam* team_;
  SparseRowsAdder rows_adder_;
};

}  // namespace flotilla

#pragma once

#include <span>

#include "flotilla/runtime/program/value.h"

namespace flotilla {

// Combines gradients, whether dense or sparse. It keeps its working memory from one sum to the
// next.
class ValueAdder {
 public:
  struct Term {
    const Value* value;
    double weight;
  };

  // out = the weighted sum of one or more terms of one kind, type and shape, in the order given. It
  // must not be one of them.
  void add(std::span<const Term> terms, Value& out);

  // The same after scaling the weights to add up to 1. Terms of weight 0 are left out, unless all
  // are.
  void average(std::span<const Term> terms, Value& out);

 private:
  SparseRowsAdder rows_adder_;
};

}  // namespace flotilla

#pragma once

#include <functional>
#include <string>
#include <vector>

#include "flotilla/runtime/program/derived_names.h"
#include "flotilla/runtime/program/op_desc.h"

namespace flotilla {

// What a gradient maker sees: it returns the ops that differentiate one forward op.
struct GradientContext {
  const OpDesc& op;

  // Declares a variable for this op's share of the gradient of each input in a slot, and returns
  // their names. The name is empty for an input that needs no gradient.
  std::function<Names(std::string_view slot)> input_gradients;

  // The gradient of each output in a slot. The name is empty if the loss does not depend on it.
  std::function<Names(std::string_view slot)> output_gradients;
};

using GradientMaker = std::function<std::vector<OpDesc>(const GradientContext&)>;

// The usual maker: one op "<type>_grad" with the same attributes. It reads "<output>@GRAD" and the
// forward op's slots named in `reads`, and writes "<slot>@GRAD" for each slot in `differentiates`.
GradientMaker gradient_op(const Names& reads, const Names& differentiates,
                          const std::string& output = "Out");

}  // namespace flotilla

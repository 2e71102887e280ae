#pragma once

#include <functional>
#include <string>
#include <vector>

#include "flotilla/runtime/program/derived_names.h"
#include "flotilla/runtime/program/program_desc.h"

namespace flotilla {

// What a gradient maker sees of the forward op. It is valid only during the maker's call.
struct GradientContext {
  const OpDesc& op;
  const BlockDesc& block;  // It declares the op's variables.

  // Declares a variable for this op's term of the gradient of each input in a slot, and returns
  // their names. The name is empty for an input that needs no gradient.
  std::function<Names(std::string_view slot)> input_gradients;

  // Returns the name of the gradient of each output in a slot. The name is empty if the loss does
  // not depend on that output.
  std::function<Names(std::string_view slot)> output_gradients;
};

// Returns the ops that compute the gradients of one forward op's inputs.
using GradientMaker = std::function<std::vector<OpDesc>(const GradientContext&)>;

// Returns the usual maker, which gives one op "<type>_grad" with the forward op's attributes. That
// op reads "<output>@GRAD" and the forward op's slots named in `reads`, and writes "<slot>@GRAD"
// for each slot in `differentiates`.
GradientMaker gradient_op(const Names& reads, const Names& differentiates,
                          const std::string& output = "Out");

}  // namespace flotilla

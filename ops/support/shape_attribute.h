// The attribute "shape" of the ops whose result may have sizes that only a run can tell.
#pragma once

#include "flotilla/ops/support/layer_builder.h"
#include "flotilla/runtime/registry/kernel.h"
#include "flotilla/runtime/registry/shape_context.h"

namespace flotilla {

// In the attribute, this stands for the value of the next variable in the slot kSizesSlot.
inline constexpr int64_t kGivenByVariable = -2;
inline constexpr const char* kSizesSlot = "Sizes";

// Reads the attribute for a shape rule or for a kernel.
class ShapeAttribute {
 public:
  // Throws unless the op has one whole number for each kGivenByVariable.
  explicit ShapeAttribute(const ShapeContext& context);
  explicit ShapeAttribute(const KernelContext& context);

  // Returns the attribute as it is.
  const Shape& given() const { return given_; }

  // These return it with each kGivenByVariable as kUnknownDim, or as this run's size.
  Shape declared() const;
  Shape current() const;

 private:
  Shape given_;
  std::vector<const Tensor*> sizes_;
};

// Appends an op that has such an attribute, and returns its output "Out".
Variable append_sized_layer(const std::string& type, LayerInputs inputs, const Sizes& shape,
                            Attributes attrs = {});

}  // namespace flotilla

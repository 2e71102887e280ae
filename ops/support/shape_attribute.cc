#include "flotilla/ops/support/shape_attribute.h"
#include <algorithm>

namespace flotilla {

ShapeAttribute::ShapeAttribute(const ShapeContext& context)
    : given_(attr<Shape>(context.op(), "shape")) {
  const Names& sizes = names_in(context.op().inputs, kSizesSlot);
  if (std::ranges::count(given_, kGivenByVariable) != std::ssize(sizes))
    fail_argument("the shape {} has a negative dimension", shape_text(given_));
  for (const std::string& name : sizes) {
    const VarDesc& size = context.var(name);
    expect_var((size.dtype == kInt32 || size.dtype == kInt64) && element_count(size.shape) == 1,
               size, "one whole number to be a size");
  }
}

ShapeAttribute::ShapeAttribute(const KernelContext& context)
    : given_(attr<Shape>(context.op, "shape")), sizes_(context.inputs(kSizesSlot)) {}

Shape ShapeAttribute::declared() const {
  Shape shape = given_;
  std::ranges::replace(shape, kGivenByVariable, kUnknownDim);
  return shape;
}

Shape ShapeAttribute::current() const {
  Shape shape = given_;
  size_t next = 0;
  for (int64_t& dim : shape) {
    if (dim != kGivenByVariable) continue;
    const double size = sizes_.at(next++)->item();
    if (size < 0 || size > kMostElements)
      fail_argument("a dimension cannot have the size {}", size);
    dim = static_cast<int64_t>(size);
  }
  return shape;
}

Variable append_sized_layer(const std::string& type, LayerInputs inputs, const Sizes& shape,
                            Attributes attrs) {
  Shape given;
  for (const Size& size : shape) {
    const auto* variable = std::get_if<Variable>(&size);
    if (variable != nullptr) inputs[kSizesSlot].push_back(*variable);
    given.push_back(variable != nullptr ? kGivenByVariable : std::get<int64_t>(size));
  }
  attrs["shape"] = given;
  return append_layer(type, inputs, attrs);
}

}  // namespace flotilla

// The reshape2 op, which gives a tensor's elements another shape without copying them, and the
// layers that are made of it.
#include <algorithm>

#include "flotilla/ops/support/define_op.h"
#include "flotilla/ops/support/shape_attribute.h"

namespace flotilla {
namespace {

// Returns `wanted` with its 0s and its -1 filled in from the shape `from`. The -1 stays if the
// number of elements is not known yet. `sizes` has the dimensions that variables give.
Shape resolve_shape(const Shape& from, const Shape& wanted, Shape sizes) {
  const auto fail_to_fit = [&] {
    fail_argument("{} cannot take the shape {}", shape_text(from), shape_text(sizes));
  };
  if (std::ranges::count(wanted, kUnknownDim) > 1) fail_to_fit();
  // Copied dimensions are left out of both sides, since they may be unknown or zero.
  Shape from_rest = from;
  Shape rest;
  Shape shape = sizes;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (wanted[i] == 0) {
      if (i >= from.size()) fail_to_fit();
      shape[i] = std::exchange(from_rest[i], 1);
    } else if (wanted[i] != kUnknownDim) {
      rest.push_back(shape[i]);
    }
  }
  const int64_t elements = element_count(from_rest);
  const int64_t taken = element_count(rest);
  if (elements == kUnknownDim || taken == kUnknownDim) return shape;
  const auto free = std::ranges::find(wanted, kUnknownDim);
  const int64_t free_size = free == wanted.end() || taken == 0 ? 1 : elements / taken;
  if (free_size * taken != elements) fail_to_fit();
  if (free != wanted.end()) shape[free - wanted.begin()] = free_size;
  return shape;
}

void infer_reshape(ShapeContext& context) {
  VarDesc out = context.input("X");
  expect_var(out.kind == VarKind::kTensor, out, "a dense tensor");
  const ShapeAttribute wanted(context);
  const Shape shape = resolve_shape(out.shape, wanted.given(), wanted.declared());
  const int64_t row_size = element_count(shape, 1);
  if (shape.empty() || row_size == kUnknownDim || row_size != element_count(out.shape, 1))
    out.lod_level = 0;
  out.shape = shape;
  context.set_output("Out", out);
}

struct ReshapeKernel : Kernel {
  explicit ReshapeKernel(const KernelContext& context)
      : x(context.input("X")), out(context.output("Out")), wanted(context) {}

  void run() override {
    out = reshaped(x, resolve_shape(x.shape(), wanted.given(), wanted.current()));
  }

  const Tensor& x;
  Tensor& out;
  ShapeAttribute wanted;
};

struct ReshapeGradKernel : Kernel {
  explicit ReshapeGradKernel(const KernelContext& context)
      : x(context.input("X")),
        out_gradient(context.input("Out@GRAD")),
        x_gradient(context.output("X@GRAD")) {}

  void run() override { x_gradient = reshaped(out_gradient, x.shape()); }

  const Tensor& x;
  const Tensor& out_gradient;
  Tensor& x_gradient;
};

}  // namespace

void register_reshape_ops(TargetRegistry& registry) {
  registry.add({.type = "reshape2",
                .infer = infer_reshape,
                .gradient = gradient_op({"X"}, {"X"}),
                .kernel = make_kernel<ReshapeKernel>});
  registry.add({.type = "reshape2_grad", .kernel = make_kernel<ReshapeGradKernel>});
}

#ifndef FLOTILLA_OTHER_DEVICE
namespace {

// Reshapes x to some of its own dimensions. Each entry of `axes` is a run [first, end) of those
// that make one of the result's, which is 1 if the run is empty.
Variable regrouped(const Variable& x, const std::vector<std::pair<size_t, size_t>>& axes) {
  const Shape from = x.shape();
  Sizes shape;
  // A run of several axes can only be the -1. Without one, the first unknown axis takes that part.
  bool is_free_taken = std::ranges::any_of(axes, [&](const auto& run) {
    return run.second > run.first + 1 && element_count(from, run.first, run.second) == kUnknownDim;
  });
  for (const auto& [first, end] : axes) {
    const int64_t known = element_count(from, first, end);
    if (known == kUnknownDim && end == first + 1 && first == shape.size()) {
      shape.emplace_back(0);
    } else if (known == kUnknownDim && end == first + 1 && std::exchange(is_free_taken, true)) {
      shape.push_back(layers::size(x, static_cast<int>(first)));
    } else {
      shape.emplace_back(known);
    }
  }
  return layers::reshape_to(x, shape);
}

std::vector<std::pair<size_t, size_t>> each_axis_of(const Variable& x) {
  std::vector<std::pair<size_t, size_t>> axes;
  for (size_t axis = 0; axis < x.shape().size(); ++axis) axes.emplace_back(axis, axis + 1);
  return axes;
}

}  // namespace

Variable layers::reshape(const Variable& x, Shape shape) {
  return append_layer("reshape2", {{"X", {x}}}, {{"shape", std::move(shape)}});
}

Variable layers::reshape_to(const Variable& x, const Sizes& shape) {
  return append_sized_layer("reshape2", {{"X", {x}}}, shape);
}

Variable layers::flatten(const Variable& x, int start_axis, int stop_axis) {
  const Shape from = x.shape();
  if (from.empty()) return reshape(x, {1});
  const size_t first = resolve_axis(start_axis, from);
  const size_t last = resolve_axis(stop_axis, from);
  if (first > last)
    fail_argument("flatten's axis {} comes after its axis {}", start_axis, stop_axis);
  auto axes = each_axis_of(x);
  axes[last].first = first;
  axes.erase(axes.begin() + static_cast<ptrdiff_t>(first),
             axes.begin() + static_cast<ptrdiff_t>(last));
  return regrouped(x, axes);
}

Variable layers::squeeze(const Variable& x, const std::vector<int64_t>& axes) {
  const Shape from = x.shape();
  std::vector<bool> is_named(from.size(), axes.empty());
  for (const int64_t axis : axes) is_named[resolve_axis(axis, from)] = true;
  auto kept = each_axis_of(x);
  std::erase_if(kept, [&](const auto& run) { return is_named[run.first] && from[run.first] == 1; });
  return regrouped(x, kept);
}

Variable layers::unsqueeze(const Variable& x, const std::vector<int64_t>& axes) {
  auto all = each_axis_of(x);
  for (const int64_t axis : axes) {
    const size_t at = resolve_axis(axis, Shape(all.size() + 1, 1));
    all.insert(all.begin() + static_cast<ptrdiff_t>(at), {0, 0});
  }
  return regrouped(x, all);
}

Variable layers::stack(std::vector<Variable> parts, int axis) {
  for (Variable& part : parts) part = unsqueeze(part, {axis});
  return concat(parts, axis);
}
#endif

}  // namespace flotilla

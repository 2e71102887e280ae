// The concat and split ops, which join and cut tensors along one dimension.
#include <numeric>

#include "flotilla/ops/support/define_op.h"

namespace flotilla {
namespace {

// Extends the shape `whole` along `axis` by a part. Throws unless their other dimensions agree.
void extend_shape(Shape& whole, const Shape& part, size_t axis) {
  bool fits = part.size() == whole.size();
  for (size_t i = 0; fits && i < part.size(); ++i) {
    fits = i == axis || dims_agree(part[i], whole[i]);
    if (i != axis && i != 0 && whole[i] == kUnknownDim) whole[i] = part[i];
  }
  if (!fits) {
    fail_argument("{} cannot be joined to {} along axis {}", shape_text(part), shape_text(whole),
                  axis);
  }
  const bool known = whole[axis] != kUnknownDim && part[axis] != kUnknownDim;
  whole[axis] = known ? whole[axis] + part[axis] : kUnknownDim;
}

Shape joined_shape(const std::vector<const Tensor*>& parts, size_t axis) {
  Shape whole = parts.at(0)->shape();
  for (const Tensor* part : std::span(parts).subspan(1)) extend_shape(whole, part->shape(), axis);
  return whole;
}

size_t axis_of(const OpDesc& op, const Shape& shape) {
  return resolve_axis(attr<int64_t>(op, "axis", 0), shape);
}

// Copies [rows, width] elements between matrices whose rows are a stride apart.
template <typename Device, typename T>
void copy_columns(int64_t rows, int64_t width, const T* from, int64_t from_stride, T* to,
                  int64_t to_stride) {
  Device::for_each(rows, width, [=] FLOTILLA_DEVICE(int64_t r, int64_t c) {
    to[r * to_stride + c] = from[r * from_stride + c];
  });
}

void infer_concat(ShapeContext& context) {
  const std::vector<VarDesc> parts = context.inputs("X");
  VarDesc out = parts.front();
  expect_var(out.kind == VarKind::kTensor, out, "a dense tensor");
  const size_t axis = axis_of(context.op(), out.shape);
  for (const VarDesc& part : std::span(parts).subspan(1)) extend_shape(out.shape, part.shape, axis);
  if (axis == 0) out.lod_level = 0;
  context.set_output("Out", out);
}

template <typename Device, typename T>
struct ConcatKernel : Kernel {
  explicit ConcatKernel(const KernelContext& context)
      : parts(context.inputs("X")),
        out(context.output("Out")),
        axis(axis_of(context.op, context.output_desc("Out").shape)) {}

  void run() override {
    const Shape whole = joined_shape(parts, axis);
    T* to = overwrite<T>(out, whole);
    if (axis != 0) share_offsets(out, *parts.front());
    for (const Tensor* part : parts) {
      const int64_t width = element_count(part->shape(), axis);
      copy_columns<Device>(element_count(whole, 0, axis), width, data<T>(*part), width, to,
                           element_count(whole, axis));
      to += width;
    }
  }

  std::vector<const Tensor*> parts;
  Tensor& out;
  size_t axis;
};

template <typename Device, typename T>
struct ConcatGradKernel : Kernel {
  explicit ConcatGradKernel(const KernelContext& context)
      : parts(context.inputs("X")),
        out_gradient(context.input("Out@GRAD")),
        part_gradients(context.outputs("X@GRAD")),
        axis(axis_of(context.op, context.input_desc("Out@GRAD").shape)) {}

  void run() override {
    const Shape whole = joined_shape(parts, axis);
    const T* from = gradient_data<T>(out_gradient, whole);
    for (size_t i = 0; i < parts.size(); ++i) {
      const int64_t width = element_count(parts[i]->shape(), axis);
      if (Tensor* gradient = part_gradients.at(i)) {
        copy_columns<Device>(element_count(whole, 0, axis), width, from, element_count(whole, axis),
                             overwrite_like<T>(*gradient, *parts[i]), width);
      }
      from += width;
    }
  }

  std::vector<const Tensor*> parts;
  const Tensor& out_gradient;
  std::vector<Tensor*> part_gradients;
  size_t axis;
};

// Returns the shape of each part. Throws unless the sections are positive and cover the axis.
std::vector<Shape> split_shapes(const Shape& whole, size_t axis, const Shape& sections) {
  std::vector<Shape> parts;
  int64_t left = whole[axis];
  // Only a run can check a dimension that is unknown.
  if (left == kUnknownDim &&
      std::ranges::all_of(sections, [](int64_t size) { return size > 0 && size <= kMostElements; }))
    left = std::reduce(sections.begin(), sections.end());
  for (const int64_t section : sections) {
    left = section < 1 || section > left ? -1 : left - section;
    parts.emplace_back(whole)[axis] = section;
  }
  if (left != 0 || parts.empty()) {
    fail_argument("axis {} of {} cannot be split into {}", axis, shape_text(whole),
                  shape_text(sections));
  }
  return parts;
}

void infer_split(ShapeContext& context) {
  VarDesc part = context.input("X");
  expect_var(part.kind == VarKind::kTensor, part, "a dense tensor");
  const size_t axis = axis_of(context.op(), part.shape);
  if (axis == 0) part.lod_level = 0;
  std::vector<VarDesc> parts;
  for (const Shape& shape : split_shapes(part.shape, axis, attr<Shape>(context.op(), "sections"))) {
    parts.emplace_back(part).shape = shape;
  }
  context.set_outputs("Out", parts);
}

template <typename Device, typename T>
struct SplitKernel : Kernel {
  explicit SplitKernel(const KernelContext& context)
      : x(context.input("X")),
        parts(context.outputs("Out")),
        axis(axis_of(context.op, context.input_desc("X").shape)),
        sections(attr<Shape>(context.op, "sections")) {}

  void run() override {
    const T* from = data<T>(x);
    auto part = parts.begin();
    for (const Shape& shape : split_shapes(x.shape(), axis, sections)) {
      const int64_t width = element_count(shape, axis);
      if (Tensor* out = *part++) {
        copy_columns<Device>(element_count(shape, 0, axis), width, from,
                             element_count(x.shape(), axis), overwrite<T>(*out, shape), width);
        if (axis != 0) share_offsets(*out, x);
      }
      from += width;
    }
  }

  const Tensor& x;
  std::vector<Tensor*> parts;
  size_t axis;
  Shape sections;
};

// A part that the loss does not depend on has a gradient of zeros.
template <typename Device, typename T>
struct SplitGradKernel : Kernel {
  explicit SplitGradKernel(const KernelContext& context)
      : x(context.input("X")),
        x_gradient(context.output("X@GRAD")),
        axis(axis_of(context.op, context.input_desc("X").shape)),
        sections(attr<Shape>(context.op, "sections")) {
    for (const std::string& name : names_in(context.op.inputs, "Out@GRAD")) {
      gradients.push_back(name.empty() ? nullptr : &context.value(name).tensor);
    }
    gradients.resize(sections.size());
  }

  void run() override {
    T* to = overwrite_like<T>(x_gradient, x);
    fill_with_zeros<Device>(to, x.size());
    auto part = gradients.begin();
    for (const Shape& shape : split_shapes(x.shape(), axis, sections)) {
      const int64_t width = element_count(shape, axis);
      if (const Tensor* gradient = *part++) {
        copy_columns<Device>(element_count(shape, 0, axis), width,
                             gradient_data<T>(*gradient, shape), width, to,
                             element_count(x.shape(), axis));
      }
      to += width;
    }
  }

  const Tensor& x;
  Tensor& x_gradient;
  size_t axis;
  Shape sections;
  std::vector<const Tensor*> gradients;
};

}  // namespace

void register_concat_ops(TargetRegistry& registry) {
  registry.add({.type = "split",
                .infer = infer_split,
                .gradient = gradient_op({"X"}, {"X"}),
                .kernel = any_type_kernel<SplitKernel>});
  registry.add({.type = "split_grad", .kernel = float_kernel<SplitGradKernel>});
  registry.add({.type = "concat",
                .infer = infer_concat,
                .gradient = gradient_op({"X"}, {"X"}),
                .kernel = any_type_kernel<ConcatKernel>});
  registry.add({.type = "concat_grad", .kernel = float_kernel<ConcatGradKernel>});
}

#ifndef FLOTILLA_OTHER_DEVICE
std::vector<Variable> layers::split(const Variable& x, const std::vector<int64_t>& sections,
                                    int axis) {
  return append_layer("split", {{"X", {x}}}, {{"sections", sections}, {"axis", int64_t{axis}}},
                      Names(sections.size(), "Out"));
}

Variable layers::concat(const std::vector<Variable>& parts, int axis) {
  return append_layer("concat", {{"X", parts}}, {{"axis", int64_t{axis}}});
}
#endif

}  // namespace flotilla

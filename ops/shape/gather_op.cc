// The gather op, which picks rows of a tensor by their numbers.
#include <numeric>
#include "flotilla/ops/support/define_op.h"

namespace flotilla {
namespace {

Shape gathered_shape(const Shape& x, Shape index) {
  index.insert(index.end(), x.begin() + 1, x.end());
  return index;
}

void infer_gather(ShapeContext& context) {
  const VarDesc& x = context.input("X");
  const VarDesc& index = context.input("Index");
  expect_var(x.kind == VarKind::kTensor && !x.shape.empty(), x, "a dense tensor with rows");
  expect_var(index.dtype == kInt64, index, "int64");
  context.set_output("Out", {.dtype = x.dtype,
                             .shape = gathered_shape(x.shape, index.shape),
                             .lod_level = index.lod_level});
}

// What the op and its gradient op share.
struct PickingKernel : Kernel {
  explicit PickingKernel(const KernelContext& context)
      : x(context.input("X")), index(context.input("Index")) {
    if (context.op.attrs.contains("padding_idx"))
      padding = attr<int64_t>(context.op, "padding_idx");
  }

  // Checks the index, and returns it with -1 for the padding.
  std::span<const int64_t> picked_rows() {
    rows = index.to_vector<int64_t>();
    for (int64_t& row : rows) {
      if (row == padding) {
        row = -1;
      } else {
        expect_row(row, row_count(x));
      }
    }
    return rows;
  }

  const Tensor& x;
  const Tensor& index;
  std::optional<int64_t> padding;
  std::vector<int64_t> rows;
};

template <typename Device, typename T>
struct GatherKernel : PickingKernel {
  explicit GatherKernel(const KernelContext& context)
      : PickingKernel(context), out(context.output("Out")) {}

  void run() override {
    const std::shared_ptr<const int64_t> uploaded = Device::upload(picked_rows());
    const int64_t* picked = uploaded.get();
    const int64_t width = element_count(x.shape(), 1);
    const T* from = data<T>(x);
    T* to = overwrite<T>(out, gathered_shape(x.shape(), index.shape()));
    share_offsets(out, index);
    Device::for_each(index.size(), width, [=] FLOTILLA_DEVICE(int64_t r, int64_t c) {
      to[r * width + c] = picked[r] < 0 ? T{0} : from[picked[r] * width + c];
    });
  }

  Tensor& out;
};

template <typename Device, typename T>
struct GatherGradKernel : PickingKernel {
  explicit GatherGradKernel(const KernelContext& context)
      : PickingKernel(context),
        out_gradient(context.input("Out@GRAD")),
        x_gradient(context.output("X@GRAD")) {}

  void run() override {
    const int64_t width = element_count(x.shape(), 1);
    const ScatteredRows<T> part{
        gradient_data<T>(out_gradient, gathered_shape(x.shape(), index.shape())),
        width,
        false,
        {picked_rows().data()},
        index.size()};
    Device::scatter(std::span(&part, 1), row_count(x), width, overwrite_like<T>(x_gradient, x));
  }

  const Tensor& out_gradient;
  Tensor& x_gradient;
};

}  // namespace

void register_gather_op(TargetRegistry& registry) {
  registry.add({.type = "gather",
                .infer = infer_gather,
                .gradient = gradient_op({"X", "Index"}, {"X"}),
                .kernel = any_type_kernel<GatherKernel>});
  registry.add(
      {.type = "gather_grad", .kernel = float_kernel<GatherGradKernel>, .shape_slots = {"X"}});
}

#ifndef FLOTILLA_OTHER_DEVICE
Variable layers::gather(const Variable& x, const Variable& index, int axis) {
  const Variable rows = index.dtype() == kInt32 ? cast(index, kInt64) : index;
  const auto at = static_cast<ptrdiff_t>(resolve_axis(axis, x.shape()));
  if (at == 0) return append_layer("gather", {{"X", {x}}, {"Index", {rows}}});
  // The axis moves to the front, and then the index's dimensions move to where it was.
  Shape to_front(x.shape().size());
  std::iota(to_front.begin(), to_front.end(), 0);
  std::rotate(to_front.begin(), to_front.begin() + at, to_front.begin() + at + 1);
  const Variable picked = gather(transpose(x, to_front), rows);
  Shape back(picked.shape().size());
  std::iota(back.begin(), back.end(), 0);
  const auto after_index = back.begin() + std::ssize(rows.shape());
  std::rotate(back.begin(), after_index, after_index + at);
  return transpose(picked, back);
}
#endif

}  // namespace flotilla

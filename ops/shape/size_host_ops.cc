// The ops that turn sizes and offsets into whole numbers, which stay on the host.
#include <numeric>
#include "flotilla/ops/support/define_op.h"
#include "flotilla/ops/support/shape_attribute.h"

namespace flotilla {
namespace {

void infer_shape(ShapeContext& context) {
  const VarDesc& x = context.input("Input");
  expect_var(x.kind == VarKind::kTensor, x, "a dense tensor");
  context.set_output("Out", {.dtype = kInt32, .shape = {std::ssize(x.shape)}});
}

struct ShapeKernel : Kernel {
  explicit ShapeKernel(const KernelContext& context)
      : x(context.input("Input")), out(context.output("Out")) {}

  void run() override {
    int32_t* to = overwrite<int32_t>(out, {std::ssize(x.shape())});
    for (const int64_t size : x.shape()) {
      if (size > INT32_MAX) fail_argument("the size {} does not fit in an int32", size);
      *to++ = static_cast<int32_t>(size);
    }
  }

  const Tensor& x;
  Tensor& out;
};

void infer_range(ShapeContext& context) {
  const ShapeAttribute shape(context);
  if (shape.given().size() != 1 || shape.given()[0] == kUnknownDim)
    fail_argument("it needs one size");
  context.set_output("Out", {.dtype = kInt64, .shape = shape.declared()});
}

struct RangeKernel : Kernel {
  explicit RangeKernel(const KernelContext& context) : out(context.output("Out")), shape(context) {}

  void run() override {
    int64_t* to = overwrite<int64_t>(out, shape.current());
    std::iota(to, to + out.size(), 0);
  }

  Tensor& out;
  ShapeAttribute shape;
};

void infer_sequence_index(ShapeContext& context) {
  const VarDesc& x = context.input("X");
  expect_var(x.lod_level == 1, x, "a sequence, from data with lod_level 1");
  context.set_output(
      "Out", {.dtype = kInt64, .shape = {kUnknownDim, attr<int64_t>(context.op(), "length")}});
}

// Out[e, t] is the number of the row of X that is item t of example e, or -1 past its last item.
struct SequenceIndexKernel : Kernel {
  explicit SequenceIndexKernel(const KernelContext& context)
      : x(context.input("X")),
        out(context.output("Out")),
        given_length(attr<int64_t>(context.op, "length")) {}

  void run() override {
    const std::vector<int64_t>& offsets = x.offsets();
    if (offsets.empty()) fail_argument("the input has no offsets");
    const int64_t examples = std::ssize(offsets) - 1;
    int64_t longest = 1;
    for (int64_t e = 0; e < examples; ++e) longest = std::max(longest, offsets[e + 1] - offsets[e]);
    const int64_t length = given_length == kUnknownDim ? longest : given_length;
    if (longest > length)
      fail_argument("a sequence has {} items, but the length to pad to is {}", longest, length);
    int64_t* to = overwrite<int64_t>(out, {examples, length});
    std::fill_n(to, out.size(), -1);
    for (int64_t e = 0; e < examples; ++e)
      std::iota(to + e * length, to + e * length + offsets[e + 1] - offsets[e], offsets[e]);
  }

  const Tensor& x;
  Tensor& out;
  int64_t given_length;
};

}  // namespace

void register_size_host_ops(OpRegistry& registry) {
  registry.add({.type = "shape",
                .infer = infer_shape,
                .kernel = make_kernel<ShapeKernel>,
                .on_host = true,
                .shape_slots = {"Input"}});
  registry.add(
      {.type = "range", .infer = infer_range, .kernel = make_kernel<RangeKernel>, .on_host = true});
  registry.add({.type = "sequence_index",
                .infer = infer_sequence_index,
                .kernel = make_kernel<SequenceIndexKernel>,
                .on_host = true,
                .shape_slots = {"X"}});
}

namespace layers {

Variable shape(const Variable& x) { return append_layer("shape", {{"Input", {x}}}); }

Size size(const Variable& x, int axis) {
  const auto at = static_cast<int64_t>(resolve_axis(axis, x.shape()));
  if (const int64_t known = x.shape()[at]; known != kUnknownDim) return known;
  return slice(shape(x), {0}, {at}, {at + 1});
}

Variable range(const Size& count) { return append_sized_layer("range", {}, {count}); }

Variable sequence_mask(const Variable& lengths, const Size& length) {
  return less_than(range(length), unsqueeze(cast(lengths, kInt64), {-1}));
}

PaddedSequences sequence_pad(const Variable& x, int64_t length) {
  const Variable index = append_layer("sequence_index", {{"X", {x}}}, {{"length", length}});
  const Attributes attrs = {{"padding_idx", int64_t{-1}}, {"keeps_examples", true}};
  return {append_layer("gather", {{"X", {x}}, {"Index", {index}}}, attrs),
          greater_equal(index, fill_constant({}, kInt64, 0))};
}

}  // namespace layers

}  // namespace flotilla

// The sum of several dense tensors or several sets of sparse rows, in the order given.
#include "flotilla/ops/layer_builder.h"
#include "flotilla/ops/op_families.h"
#include "flotilla/ops/typed_kernel.h"

namespace flotilla {
namespace {

void infer_sum(ShapeContext& context) {
  const std::vector<VarDesc> terms = context.inputs("X");
  const VarDesc& first = terms.front();
  expect_var(first.kind != VarKind::kTable && first.dtype != kInt64, first, "float32 or float64");
  for (const VarDesc& term : terms) {
    expect_var(shapes_agree(term.shape, first.shape), term,
               fmt::format("of the same shape as {}, {}", quote(first.name), describe(first)));
  }
  context.set_output("Out", first);
}

// Each term's gradient is the output's own, which a sum of one term passes on without a copy.
std::vector<OpDesc> sum_gradient(const GradientContext& context) {
  const std::string out_gradient = gradient_name(name_in(context.op.outputs, "Out"));
  std::vector<OpDesc> ops;
  for (const std::string& share : context.input_gradients("X")) {
    if (!share.empty()) ops.push_back({"sum", {{"X", {out_gradient}}}, {{"Out", {share}}}});
  }
  return ops;
}

template <typename Device, typename T>
struct DenseSumKernel : Kernel {
  explicit DenseSumKernel(const KernelContext& context)
      : terms(context.inputs("X")), out(context.output("Out")) {}

  void run() override {
    const Tensor& first = *terms.front();
    if (terms.size() == 1) {
      out = first;
      return;
    }
    const T* so_far = data<T>(first);
    T* to = overwrite_like<T>(out, first);
    for (const Tensor* term : std::span(terms).subspan(1)) {
      expect_tensor(*term, kDataTypeOf<T>, first.shape(), "each term");
      const T* next = data<T>(*term);
      Device::for_each(first.size(),
                       [=] FLOTILLA_HOST_DEVICE(int64_t i) { to[i] = so_far[i] + next[i]; });
      so_far = to;
    }
  }

  std::vector<const Tensor*> terms;
  Tensor& out;
};

struct SparseSumKernel : Kernel {
  explicit SparseSumKernel(const KernelContext& context)
      : out(context.value(name_in(context.op.outputs, "Out"), VarKind::kSparseRows).rows) {
    for (const std::string& name : names_in(context.op.inputs, "X")) {
      terms.push_back({&context.value(name, VarKind::kSparseRows).rows, 1});
    }
  }

  void run() override {
    if (terms.size() == 1) {
      out = *terms.front().rows;
    } else {
      adder.add(terms, out);
    }
  }

  SparseRows& out;
  std::vector<SparseRowsAdder::Term> terms;
  SparseRowsAdder adder;
};

std::unique_ptr<Kernel> sum_kernel(const KernelContext& context) {
  const bool dense = context.output_desc("Out").kind == VarKind::kTensor;
  return dense ? float_kernel<DenseSumKernel>(context) : make_kernel<SparseSumKernel>(context);
}

}  // namespace

void register_sum_op(OpRegistry& registry) {
  registry.add({.type = "sum", .infer = infer_sum, .gradient = sum_gradient, .kernel = sum_kernel});
  registry.backward_ops.sum = [](const Names& terms, const std::string& total) {
    return OpDesc{"sum", {{"X", terms}}, {{"Out", {total}}}};
  };
}

Variable layers::sum(const std::vector<Variable>& terms) {
  return append_layer("sum", {{"X", terms}});
}

}  // namespace flotilla

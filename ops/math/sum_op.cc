// The sum of several dense tensors or several sets of sparse rows, in the order given.
#include "flotilla/ops/support/layer_builder.h"
#include "flotilla/ops/support/op_families.h"
#include "flotilla/ops/support/typed_kernel.h"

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
                       [=] FLOTILLA_DEVICE(int64_t i) { to[i] = so_far[i] + next[i]; });
      so_far = to;
    }
  }

  std::vector<const Tensor*> terms;
  Tensor& out;
};

// The host joins the lists of ids, and the device adds the rows.
template <typename Device, typename T>
struct SparseSumKernel : Kernel {
  explicit SparseSumKernel(const KernelContext& context)
      : out(context.value(name_in(context.op.outputs, "Out"), VarKind::kSparseRows).rows),
        width(context.output_desc("Out").shape[1]) {
    for (const std::string& name : names_in(context.op.inputs, "X"))
      terms.push_back(&context.value(name, VarKind::kSparseRows).rows);
  }

  void run() override {
    if (terms.size() == 1) {
      out = *terms.front();
      return;
    }
    seen.clear();
    places.clear();
    for (const SparseRows* term : terms) {
      for (const int64_t id : term->ids.values<int64_t>()) places.push_back(seen.insert(id));
    }
    const int64_t rows = std::ssize(seen);
    seen.copy_ids(0, rows, overwrite_on_host<int64_t>(out.ids, {rows}));
    int64_t* counts = overwrite_on_host<int64_t>(out.counts, {rows});
    std::fill_n(counts, rows, 0);
    std::vector<ScatteredRows<T>> parts;
    std::vector<std::array<int64_t, 2>> extents(terms.size());  // As one bag each, they keep order.
    const int64_t* place = places.data();
    for (const SparseRows* term : terms) {
      const int64_t* offsets = (extents[parts.size()] = {0, term->ids.size()}).data();
      parts.push_back({data<T>(term->values), width, false, {place, offsets}, 1});
      for (const int64_t count : term->counts.values<int64_t>()) counts[*place++] += count;
    }
    Device::template scatter<T>(parts, rows, width, overwrite<T>(out.values, {rows, width}));
  }

  SparseRows& out;
  int64_t width;
  std::vector<const SparseRows*> terms;
  IdIndex seen;
  std::vector<int64_t> places;
};

std::unique_ptr<Kernel> sum_kernel(const KernelContext& context) {
  const bool dense = context.output_desc("Out").kind == VarKind::kTensor;
  return dense ? float_kernel<DenseSumKernel>(context) : float_kernel<SparseSumKernel>(context);
}

}  // namespace

void register_sum_op(TargetRegistry& registry) {
  registry.add({.type = "sum", .infer = infer_sum, .gradient = sum_gradient, .kernel = sum_kernel});
  registry.backward_ops.sum = [](const Names& terms, const std::string& total) {
    return OpDesc{"sum", {{"X", terms}}, {{"Out", {total}}}};
  };
}

#ifndef FLOTILLA_OTHER_DEVICE
Variable layers::sum(const std::vector<Variable>& terms) {
  return append_layer("sum", {{"X", terms}});
}
#endif

}  // namespace flotilla

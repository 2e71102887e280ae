// The sum op, which adds dense tensors or sets of sparse rows, in the order given.
#include "flotilla/ops/support/define_op.h"
#include "flotilla/runtime/table/id_index.h"

namespace flotilla {
namespace {

void infer_sum(ShapeContext& context) {
  const std::vector<VarDesc> terms = context.inputs("X");
  const VarDesc& first = terms.front();
  expect_var(first.kind != VarKind::kTable && is_float(first.dtype), first, "float32 or float64");
  for (const VarDesc& term : terms) {
    expect_var(shapes_agree(term.shape, first.shape), term,
               fmt::format("of the same shape as {}, {}", quote(first.name), describe(first)));
  }
  context.set_output("Out", first);
}

// Each term's gradient equals the output's gradient. A sum of one term passes it on without a copy.
std::vector<OpDesc> sum_gradient(const GradientContext& context) {
  const std::string out_gradient = gradient_name(name_in(context.op.outputs, "Out"));
  std::vector<OpDesc> ops;
  for (const std::string& gradient : context.input_gradients("X")) {
    if (!gradient.empty()) ops.push_back({"sum", {{"X", {out_gradient}}}, {{"Out", {gradient}}}});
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
    const T* partial_sum = data<T>(first);
    T* to = overwrite_like<T>(out, first);
    for (const Tensor* term : std::span(terms).subspan(1)) {
      expect_tensor(*term, kDataTypeOf<T>, first.shape(), "each term");
      const T* next = data<T>(*term);
      Device::for_each(first.size(),
                       [=] FLOTILLA_DEVICE(int64_t i) { to[i] = partial_sum[i] + next[i]; });
      partial_sum = to;
    }
  }

  std::vector<const Tensor*> terms;
  Tensor& out;
};

// The part of a sum of sparse rows that runs on the host and does not depend on the type.
struct SparseSumBase : Kernel {
  explicit SparseSumBase(const KernelContext& context)
      : out(context.value(name_in(context.op.outputs, "Out"), VarKind::kSparseRows).rows),
        width(context.output_desc("Out").shape[1]) {
    for (const std::string& name : names_in(context.op.inputs, "X"))
      terms.push_back(&context.value(name, VarKind::kSparseRows).rows);
  }

  // Writes the output's ids and counts, and fills `out_rows`. Returns the number of distinct ids.
  int64_t merge_ids() {
    distinct_ids.clear();
    out_rows.clear();
    for (const SparseRows* term : terms) {
      for (const int64_t id : term->ids.values<int64_t>())
        out_rows.push_back(distinct_ids.insert(id));
    }
    const int64_t rows = std::ssize(distinct_ids);
    out.examples = terms.front()->examples;
    distinct_ids.copy_ids(0, rows, overwrite_on_host<int64_t>(out.ids, {rows}));
    int64_t* counts = overwrite_on_host<int64_t>(out.counts, {rows});
    std::fill_n(counts, rows, 0);
    const int64_t* out_row = out_rows.data();
    for (const SparseRows* term : terms) {
      for (const int64_t count : term->counts.values<int64_t>()) counts[*out_row++] += count;
    }
    return rows;
  }

  SparseRows& out;
  int64_t width;
  std::vector<const SparseRows*> terms;
  IdIndex distinct_ids;
  std::vector<int64_t> out_rows;  // The output row of each row of each term, in order.
};

// Adds sets of sparse rows. The host merges the lists of ids, and the device adds the rows.
template <typename Device, typename T>
struct SparseSumKernel : SparseSumBase {
  explicit SparseSumKernel(const KernelContext& context) : SparseSumBase(context) {}

  void run() override {
    if (terms.size() == 1) {
      out = *terms.front();
      return;
    }
    const int64_t rows = merge_ids();
    // Each term is one bag of all its rows, so that scatter adds the terms in their order.
    std::vector<std::array<int64_t, 2>> offsets(terms.size());
    std::vector<ScatteredRows<T>> parts;
    const int64_t* index = out_rows.data();
    for (size_t i = 0; i < terms.size(); ++i) {
      const int64_t term_rows = terms[i]->ids.size();
      offsets[i] = {0, term_rows};
      parts.push_back({data<T>(terms[i]->values), width, false, {index, offsets[i].data()}, 1});
      index += term_rows;
    }
    Device::template scatter<T>(parts, rows, width, overwrite<T>(out.values, {rows, width}));
  }
};

std::unique_ptr<Kernel> sum_kernel(const KernelContext& context) {
  const bool dense = context.output_desc("Out").kind == VarKind::kTensor;
  return dense ? float_kernel<DenseSumKernel>(context) : float_kernel<SparseSumKernel>(context);
}

}  // namespace

void register_sum_op(TargetRegistry& registry) {
  registry.add({.type = "sum", .infer = infer_sum, .gradient = sum_gradient, .kernel = sum_kernel});
  // The backward pass uses this op to add the gradients of a variable that several ops read.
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

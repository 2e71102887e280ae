// Between the rows of a batch's distinct ids and the examples that have those ids.
#include "flotilla/ops/embedding/gather_ops.h"

#include <algorithm>

#include "flotilla/ops/support/op_families.h"
#include "flotilla/ops/support/typed_kernel.h"

namespace flotilla {
namespace {

Shape rows_shape(const Tensor& ids, int64_t width) {
  Shape shape = ids.shape();
  shape.back() = width;
  return shape;
}

// Places among some rows. Its examples are its sequences, or else its single places.
class Index {
 public:
  Index(const KernelContext& context, const std::string& name, bool by_sequence)
      : tensor_(&context.value(name).tensor),
        has_sequences_(by_sequence && var_in(context.block, name).lod_level != 0 &&
                       var_in(context.block, name).shape.size() == 2) {}

  const Tensor& tensor() const { return *tensor_; }

  int64_t examples() const {
    if (!has_sequences_) return tensor_->size();
    if (tensor_->offsets().empty() || tensor_->size() != row_count(*tensor_))
      fail_argument("the ids are not sequences");
    return std::ssize(tensor_->offsets()) - 1;
  }

  Bags among(int64_t rows) const {
    int64_t highest = -1;
    for (const int64_t at : tensor_->values<int64_t>()) highest = std::max(highest, at);
    if (highest >= rows) fail_argument("there is no row {} among {}", highest, rows);
    return {tensor_->values<int64_t>().data(),
            has_sequences_ ? tensor_->offsets().data() : nullptr};
  }

 private:
  const Tensor* tensor_;
  bool has_sequences_;
};

void infer_gather_rows(ShapeContext& context) {
  const VarDesc& rows = context.float_input("X");
  expect_var(rows.shape.size() == 2, rows, "a matrix");
  infer_rows(context, rows, context.input("Index"));
}

template <typename Device, typename T>
struct GatherRowsKernel : Kernel {
  explicit GatherRowsKernel(const KernelContext& context)
      : rows(context.input("X")),
        index(context, name_in(context.op.inputs, "Index"), false),
        out(context.output("Out")) {}

  void run() override {
    const BaggedRows<T> part{data<T>(rows), rows.shape()[1], index.among(row_count(rows))};
    Device::pool(std::span(&part, 1), index.examples(),
                 overwrite<T>(out, rows_shape(index.tensor(), part.width)));
    share_offsets(out, index.tensor());
  }

  const Tensor& rows;
  Index index;
  Tensor& out;
};

// Out = side by side, for each X, the sum of the rows that its Index gives each example. An X
// without an Index is copied.
template <typename Device, typename T>
struct PoolRowsKernel : Kernel {
  explicit PoolRowsKernel(const KernelContext& context)
      : sources(context.inputs("X")), out(context.output("Out")) {
    for (const std::string& name : names_in(context.op.inputs, "Index"))
      indices.push_back(name.empty() ? std::nullopt : std::optional(Index(context, name, true)));
    indices.resize(sources.size());
  }

  void run() override {
    parts.clear();
    int64_t examples = 0;
    int64_t columns = 0;
    for (size_t i = 0; i < sources.size(); ++i) {
      const Tensor& rows = *sources[i];
      const std::optional<Index>& index = indices[i];
      const int64_t own = index ? index->examples() : row_count(rows);
      if (i != 0 && own != examples)
        fail_argument("{} examples cannot be joined to {}", own, examples);
      examples = own;
      parts.push_back({data<T>(rows), element_count(rows.shape(), 1),
                       index ? index->among(row_count(rows)) : Bags()});
      columns += parts.back().width;
    }
    Device::template pool<T>(parts, examples, overwrite<T>(out, {examples, columns}));
  }

  std::vector<const Tensor*> sources;
  std::vector<std::optional<Index>> indices;
  Tensor& out;
  std::vector<BaggedRows<T>> parts;
};

// A table's gradient: for each of the distinct Ids, the sum of the rows of X that Index sends
// there. The gradient of pool_rows has a row for each example, in which `columns` gives the start.
template <typename Device, typename T>
struct ScatterRowsKernel : Kernel {
  explicit ScatterRowsKernel(const KernelContext& context)
      : ids(context.input("Ids")),
        gradients(context.inputs("X")),
        columns(attr(context.op, "columns", Shape(gradients.size(), kNotPooled))),
        out(context.value(name_in(context.op.outputs, "Out"), VarKind::kSparseRows).rows),
        width(context.output_desc("Out").shape[1]) {
    const Names& names = names_in(context.op.inputs, "Index");
    if (names.size() != gradients.size() || columns.size() != gradients.size())
      fail_argument("each gradient needs one index and one column");
    for (size_t i = 0; i < names.size(); ++i) indices.emplace_back(context, names[i], true);
  }

  void run() override {
    out.ids = reshaped(ids, {ids.size()});
    int64_t* counts = overwrite_on_host<int64_t>(out.counts, {ids.size()});
    std::fill_n(counts, ids.size(), 0);
    parts.clear();
    for (size_t i = 0; i < indices.size(); ++i) {
      const Index& index = indices[i];
      const int64_t examples = index.examples();
      const bool is_pooled = columns[i] != kNotPooled;
      const T* from =
          gradient_data<T>(*gradients[i], is_pooled ? Shape{examples, kUnknownDim}
                                                    : rows_shape(index.tensor(), width));
      const int64_t stride = gradients[i]->shape().back();
      const int64_t column = is_pooled ? columns[i] : 0;
      if (column < 0 || column > stride - width)
        fail_argument("{} has no {} columns from {} on", describe(*gradients[i]), width, column);
      parts.push_back({from + column, stride, is_pooled, index.among(ids.size()), examples});
      for (const int64_t at : index.tensor().values<int64_t>()) {
        if (at >= 0) ++counts[at];
      }
    }
    Device::template scatter<T>(parts, ids.size(), width,
                                overwrite<T>(out.values, {ids.size(), width}));
  }

  const Tensor& ids;
  std::vector<const Tensor*> gradients;
  Shape columns;
  std::vector<Index> indices;
  SparseRows& out;
  int64_t width;
  std::vector<ScatteredRows<T>> parts;
};

}  // namespace

#ifndef FLOTILLA_OTHER_DEVICE
void infer_rows(ShapeContext& context, const VarDesc& source, const VarDesc& ids) {
  expect_var(ids.kind == VarKind::kTensor && ids.dtype == kInt64 && ids.shape.size() >= 2 &&
                 ids.shape.back() == 1,
             ids, "int64 ids whose last dimension is 1, such as [-1, 1]");
  VarDesc out = ids;
  out.dtype = source.dtype;
  out.shape.back() = source.shape.back();
  context.set_output("Out", out);
}
#endif

void register_gather_ops(TargetRegistry& registry) {
  registry.add({.type = "gather_rows",
                .infer = infer_gather_rows,
                .kernel = float_kernel<GatherRowsKernel>});
  registry.add({.type = "pool_rows", .kernel = float_kernel<PoolRowsKernel>});
  registry.add({.type = "scatter_rows", .kernel = float_kernel<ScatterRowsKernel>});
}

}  // namespace flotilla

// The ops that move data between the rows of a batch's distinct ids and the examples that have
// those ids. No layer appends them: the passes in ops/passes/ put them in the place of look-ups.
#include "flotilla/ops/embedding/gather_ops.h"

#include <algorithm>

#include "flotilla/ops/support/define_op.h"

namespace flotilla {
namespace {

Shape rows_shape(const Tensor& ids, int64_t width) {
  Shape shape = ids.shape();
  shape.back() = width;
  return shape;
}

// A view of an int64 tensor of row numbers, in which a negative number stands for padding. If the
// tensor has sequences and `by_sequence` is set, each sequence is one example. Otherwise each
// number is one example.
class RowIndex {
 public:
  RowIndex(const KernelContext& context, const std::string& name, bool by_sequence)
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

  // Returns each example's row numbers. Throws unless all of them are below `rows`.
  Bags bags(int64_t rows) const {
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

// Row i of Out is row Index[i] of X, or zeros for padding.
template <typename Device, typename T>
struct GatherRowsKernel : Kernel {
  explicit GatherRowsKernel(const KernelContext& context)
      : rows(context.input("X")),
        index(context, name_in(context.op.inputs, "Index"), false),
        out(context.output("Out")) {}

  void run() override {
    const BaggedRows<T> part{data<T>(rows), rows.shape()[1], index.bags(row_count(rows))};
    Device::pool(std::span(&part, 1), index.examples(),
                 overwrite<T>(out, rows_shape(index.tensor(), part.width)));
    share_offsets(out, index.tensor());
  }

  const Tensor& rows;
  RowIndex index;
  Tensor& out;
};

// Pools and concatenates in one pass. For each X, an example gets the sum of the rows that the
// matching Index gives it, and Out holds those sums side by side. An X without an Index is copied.
template <typename Device, typename T>
struct PoolRowsKernel : Kernel {
  explicit PoolRowsKernel(const KernelContext& context)
      : sources(context.inputs("X")), out(context.output("Out")) {
    for (const std::string& name : names_in(context.op.inputs, "Index"))
      indices.push_back(name.empty() ? std::nullopt : std::optional(RowIndex(context, name, true)));
    indices.resize(sources.size());
  }

  void run() override {
    parts.clear();
    int64_t examples = 0;
    int64_t columns = 0;
    for (size_t i = 0; i < sources.size(); ++i) {
      const Tensor& rows = *sources[i];
      const std::optional<RowIndex>& index = indices[i];
      const int64_t part_examples = index ? index->examples() : row_count(rows);
      if (i != 0 && part_examples != examples)
        fail_argument("{} examples cannot be joined to {}", part_examples, examples);
      examples = part_examples;
      parts.push_back({data<T>(rows), element_count(rows.shape(), 1),
                       index ? index->bags(row_count(rows)) : Bags()});
      columns += parts.back().width;
    }
    Device::template pool<T>(parts, examples, overwrite<T>(out, {examples, columns}));
  }

  std::vector<const Tensor*> sources;
  std::vector<std::optional<RowIndex>> indices;
  Tensor& out;
  std::vector<BaggedRows<T>> parts;
};

// Computes a table's gradient. Each of the distinct Ids gets the sum of the rows of the gradients X
// that the matching Index sends to it. A gradient that comes from pool_rows has a row for each
// example, and the attribute "columns" says at which column this table's part of the row starts.
// With "repeats_rows", the examples have been trained on before, and give their ids no sightings.
template <typename Device, typename T>
struct ScatterRowsKernel : Kernel {
  explicit ScatterRowsKernel(const KernelContext& context)
      : ids(context.input("Ids")),
        gradients(context.inputs("X")),
        columns(attr(context.op, "columns", Shape(gradients.size(), kNotPooled))),
        out(context.value(name_in(context.op.outputs, "Out"), VarKind::kSparseRows).rows),
        width(context.output_desc("Out").shape[1]),
        sightings(attr(context.op, "repeats_rows", false) ? 0 : 1) {
    const Names& names = names_in(context.op.inputs, "Index");
    if (names.size() != gradients.size() || columns.size() != gradients.size())
      fail_argument("each gradient needs one index and one column");
    for (size_t i = 0; i < names.size(); ++i) indices.emplace_back(context, names[i], true);
  }

  void run() override {
    out.ids = reshaped(ids, {ids.size()});
    if (!indices.empty()) out.examples = static_cast<double>(example_count(indices[0].tensor()));
    int64_t* counts = overwrite_on_host<int64_t>(out.counts, {ids.size()});
    std::fill_n(counts, ids.size(), 0);
    parts.clear();
    for (size_t i = 0; i < indices.size(); ++i) {
      const RowIndex& index = indices[i];
      const int64_t examples = index.examples();
      const bool is_pooled = columns[i] != kNotPooled;
      const T* from =
          gradient_data<T>(*gradients[i], is_pooled ? Shape{examples, kUnknownDim}
                                                    : rows_shape(index.tensor(), width));
      const int64_t stride = gradients[i]->shape().back();
      const int64_t column = is_pooled ? columns[i] : 0;
      if (column < 0 || column > stride - width)
        fail_argument("{} has no {} columns from {} on", describe(*gradients[i]), width, column);
      parts.push_back({from + column, stride, is_pooled, index.bags(ids.size()), examples});
      for (const int64_t at : index.tensor().values<int64_t>()) {
        if (at >= 0) counts[at] += sightings;
      }
    }
    Device::template scatter<T>(parts, ids.size(), width,
                                overwrite<T>(out.values, {ids.size(), width}));
  }

  const Tensor& ids;
  std::vector<const Tensor*> gradients;
  Shape columns;
  std::vector<RowIndex> indices;
  SparseRows& out;
  int64_t width;
  int64_t sightings;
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

// Embedding look-ups, and the ops that merge_lookups turns them into.
#include <algorithm>

#include "flotilla/ops/layer_builder.h"
#include "flotilla/ops/merge_lookups.h"
#include "flotilla/ops/op_families.h"
#include "flotilla/ops/typed_kernel.h"

namespace flotilla {
namespace {

// Rows of `source` for ids or indices of [..., 1].
void infer_rows(ShapeContext& context, const VarDesc& source, const VarDesc& ids) {
  expect_var(ids.kind == VarKind::kTensor && ids.dtype == kInt64 && ids.shape.size() >= 2 &&
                 ids.shape.back() == 1,
             ids, "int64 ids whose last dimension is 1, such as [-1, 1]");
  VarDesc out = ids;
  out.dtype = source.dtype;
  out.shape.back() = source.shape.back();
  context.set_output("Out", out);
}

Shape rows_shape(const Tensor& ids, int64_t width) {
  Shape shape = ids.shape();
  shape.back() = width;
  return shape;
}

void infer_lookup(ShapeContext& context) {
  const VarDesc& table = context.input("W");
  expect_var(table.kind == VarKind::kTable, table, "a table");
  infer_rows(context, table, context.input("Ids"));
}

// It runs only after merge_lookups, so its ids are [n, 1] and all different.
struct LookupKernel : Kernel {
  explicit LookupKernel(const KernelContext& context)
      : source(context.value(name_in(context.op.inputs, "W"), VarKind::kTable)),
        ids(context.input("Ids")),
        out(context.output("Out")),
        absent(attr(context.op, "is_test", false) ? SparseTable::Absent::kZero
                                                  : SparseTable::Absent::kInitialValue) {}

  void run() override { source.table->read(ids.values<int64_t>(), absent, out); }

  const Value& source;
  const Tensor& ids;
  Tensor& out;
  SparseTable::Absent absent;
};

void infer_unique_ids(ShapeContext& context) {
  context.set_output("Out", {.dtype = kInt64, .shape = {kUnknownDim, 1}});
  context.set_outputs("Index", context.inputs("Ids"));
}

// Out = the distinct ids in the order they first appear. Each Index is its input with every id
// replaced by its place in Out, or by -1 if it is the padding id.
struct UniqueIdsKernel : Kernel {
  explicit UniqueIdsKernel(const KernelContext& context)
      : inputs(context.inputs("Ids")),
        indices(context.outputs("Index")),
        out(context.output("Out")),
        height(attr<int64_t>(context.op, "height", 0)) {
    if (context.op.attrs.contains("padding_idx"))
      padding = attr<int64_t>(context.op, "padding_idx");
    if (std::ranges::count(indices, nullptr) != 0) fail_argument("every index needs a name");
  }

  void run() override {
    int64_t total = 0;
    for (const Tensor* input : inputs) total += input->size();
    int64_t* distinct = overwrite<int64_t>(storage, {total, 1});
    seen.clear();
    for (size_t i = 0; i < inputs.size(); ++i) {
      int64_t* index = overwrite_like<int64_t>(*indices[i], *inputs[i]);
      for (const int64_t id : inputs[i]->values<int64_t>()) {
        *index = id == padding ? int64_t{-1} : seen.insert(id);
        if (*index >= 0) distinct[*index] = id;
        ++index;
      }
    }
    out = slice_rows(storage, 0, std::ssize(seen));
    for (int64_t i = 0; height != 0 && i < out.size(); ++i) {
      if (distinct[i] >= 0 && distinct[i] < height) continue;
      fail_argument("the id {} is outside the embedding's range of 0 to {}", distinct[i],
                    height - 1);
    }
  }

  std::vector<const Tensor*> inputs;
  std::vector<Tensor*> indices;
  Tensor& out;
  int64_t height;  // 0 if any id will do.
  std::optional<int64_t> padding;
  IdIndex seen;
  Tensor storage;
};

const int64_t* indices_below(const Tensor& index, int64_t rows) {
  int64_t highest = -1;
  for (const int64_t at : index.values<int64_t>()) highest = std::max(highest, at);
  if (highest >= rows) fail_argument("there is no row {} among {}", highest, rows);
  return data<int64_t>(index);
}

void infer_gather_rows(ShapeContext& context) {
  const VarDesc& rows = context.float_input("X");
  expect_var(rows.shape.size() == 2, rows, "a matrix");
  infer_rows(context, rows, context.input("Index"));
}

template <typename Device, typename T>
struct GatherRowsKernel : Kernel {
  explicit GatherRowsKernel(const KernelContext& context)
      : rows(context.input("X")), index(context.input("Index")), out(context.output("Out")) {}

  void run() override {
    const int64_t width = rows.shape()[1];
    Device::gather(data<T>(rows), indices_below(index, row_count(rows)), index.size(), width,
                   overwrite<T>(out, rows_shape(index, width)));
    share_offsets(out, index);
  }

  const Tensor& rows;
  const Tensor& index;
  Tensor& out;
};

// A table's gradient: for each of the distinct Ids, the sum of the rows of X that Index sends
// there.
template <typename Device, typename T>
struct ScatterRowsKernel : Kernel {
  explicit ScatterRowsKernel(const KernelContext& context)
      : ids(context.input("Ids")),
        indices(context.inputs("Index")),
        gradients(context.inputs("X")),
        out(context.value(name_in(context.op.outputs, "Out"), VarKind::kSparseRows).rows),
        width(context.output_desc("Out").shape[1]) {}

  void run() override {
    out.ids = reshaped(ids, {ids.size()});
    T* sums = overwrite<T>(out.values, {ids.size(), width});
    Device::for_each(out.values.size(), [=] FLOTILLA_HOST_DEVICE(int64_t i) { sums[i] = 0; });
    int64_t* counts = overwrite<int64_t>(out.counts, {ids.size()});
    std::fill_n(counts, ids.size(), 0);
    for (size_t i = 0; i < indices.size(); ++i) {
      const Tensor& index = *indices[i];
      const T* rows = gradient_data<T>(*gradients.at(i), rows_shape(index, width));
      Device::scatter_add(rows, indices_below(index, ids.size()), gradients[i]->size() / width,
                          width, sums);
      for (const int64_t at : index.values<int64_t>()) {
        if (at >= 0) ++counts[at];
      }
    }
  }

  const Tensor& ids;
  std::vector<const Tensor*> indices;
  std::vector<const Tensor*> gradients;
  SparseRows& out;
  int64_t width;
};

Attributes attributes_of(const TableLimits& limits) {
  Attributes attrs;
  if (limits.min_count > 1) attrs["min_count"] = limits.min_count;
  if (limits.probability != 1) attrs["probability"] = limits.probability;
  if (limits.max_rows != 0) attrs["max_rows"] = limits.max_rows;
  return attrs;
}

Variable append_lookup(const Variable& ids, const Shape& size, const EmbeddingOptions& options,
                       const Initializer& fallback) {
  check_limits(options.limits);
  const Variable table = declare_parameter({.name = layer_name("embedding") + ".w_0",
                                            .kind = VarKind::kTable,
                                            .dtype = options.dtype,
                                            .shape = {kUnknownDim, size[1]},
                                            .attrs = attributes_of(options.limits)},
                                           options.param_attr, fallback, size[0]);
  Attributes attrs = {{"is_test", false}};
  if (const std::optional<int64_t> id = options.padding_idx)
    attrs["padding_idx"] = *id < 0 && size[0] != kUnknownDim ? size[0] + *id : *id;
  if (size[0] != kUnknownDim) attrs["height"] = size[0];
  return append_layer("lookup_table", {{"W", {table}}, {"Ids", {ids}}}, attrs);
}

}  // namespace

void register_lookup_ops(OpRegistry& registry) {
  registry.add({.type = "lookup_table",
                .infer = infer_lookup,
                .gradient = gradient_op({"Ids"}, {"W"}),
                .kernel = make_kernel<LookupKernel>});
  registry.add({.type = "lookup_table_grad"});
  registry.add(
      {.type = "unique_ids", .infer = infer_unique_ids, .kernel = make_kernel<UniqueIdsKernel>});
  registry.add({.type = "gather_rows",
                .infer = infer_gather_rows,
                .kernel = float_kernel<GatherRowsKernel>});
  registry.add({.type = "scatter_rows", .kernel = float_kernel<ScatterRowsKernel>});
  registry.rewrites.emplace_back(merge_lookups);
}

namespace layers {

Variable sparse_embedding(const Variable& ids, int64_t width, const EmbeddingOptions& options) {
  return append_lookup(ids, {kUnknownDim, width}, options, initializer::uniform(-0.01, 0.01));
}

Variable embedding(const Variable& ids, const Shape& size, const EmbeddingOptions& options) {
  if (size.size() != 2 || size[0] < 1) {
    fail_argument("an embedding's size is {{number of ids, width}}, not {}", shape_text(size));
  }
  return append_lookup(ids, size, options, initializer::xavier_uniform());
}

Variable embedding_v2(const Variable& ids, const Shape& size, const EmbeddingOptions& options) {
  Shape column(ids.shape().size(), 0);
  column.push_back(1);
  return embedding(reshape(ids, column), size, options);
}

}  // namespace layers
}  // namespace flotilla

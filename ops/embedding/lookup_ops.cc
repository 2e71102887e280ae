// Embedding look-ups: finding a batch's distinct ids, and reading their rows from a table.
#include <algorithm>

#include "flotilla/ops/embedding/gather_ops.h"
#include "flotilla/ops/passes/fuse_pooling.h"
#include "flotilla/ops/passes/merge_lookups.h"
#include "flotilla/ops/support/layer_builder.h"
#include "flotilla/ops/support/op_families.h"
#include "flotilla/ops/support/typed_kernel.h"
#include "flotilla/runtime/table/sparse_table.h"

namespace flotilla {
namespace {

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

void register_lookup_ops(TargetRegistry& registry) {
  registry.add({.type = "lookup_table",
                .infer = infer_lookup,
                .gradient = gradient_op({"Ids"}, {"W"}),
                .kernel = make_kernel<LookupKernel>,
                .on_host = true});
  registry.add({.type = "lookup_table_grad"});
  registry.add({.type = "unique_ids",
                .infer = infer_unique_ids,
                .kernel = make_kernel<UniqueIdsKernel>,
                .on_host = true});
  registry.rewrites.emplace_back(merge_lookups);
  registry.rewrites.emplace_back(fuse_pooling);
}

#ifndef FLOTILLA_OTHER_DEVICE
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
#endif

}  // namespace flotilla

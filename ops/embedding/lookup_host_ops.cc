// The ops on embedding tables, and the embedding layers. The ops create a table, find a batch's
// distinct ids and read their rows. Tables live in host memory, so all of them run on the host.
#include <algorithm>

#include "flotilla/ops/embedding/gather_ops.h"
#include "flotilla/ops/math/fill_ops.h"
#include "flotilla/ops/support/define_op.h"
#include "flotilla/runtime/table/sparse_table.h"

namespace flotilla {
namespace {

// Returns the attributes under which a table's variable stores its limits. Defaults are left out.
Attributes table_attributes(const TableLimits& limits) {
  Attributes attrs;
  if (limits.min_count > 1) attrs["min_count"] = limits.min_count;
  if (limits.probability != 1) attrs["probability"] = limits.probability;
  if (limits.max_rows != 0) attrs["max_rows"] = limits.max_rows;
  return attrs;
}

TableLimits table_limits_of(const VarDesc& table) {
  const OpDesc limits{.attrs = table.attrs};
  return {attr<int64_t>(limits, "min_count", 1), attr(limits, "probability", 1.0),
          attr<int64_t>(limits, "max_rows", 0)};
}

void infer_create_table(ShapeContext& context) {
  VarDesc table = fill_output_desc(context.op());
  table.kind = VarKind::kTable;
  context.set_output("Out", table);
}

// Creates an empty table. The attribute "initializer" names the fill op that gives new rows their
// values.
struct CreateTableKernel : Kernel {
  explicit CreateTableKernel(const KernelContext& context)
      : var(context.output_desc("Out")),
        out(context.value(var.name, VarKind::kTable)),
        distribution(fill_distribution(context.op, attr<std::string>(context.op, "initializer"))),
        random(fill_random(context)) {}

  void run() override {
    out.table = std::make_unique<SparseTable>(var.dtype, var.shape[1], distribution, random,
                                              table_limits_of(var));
  }

  VarDesc var;
  Value& out;
  Distribution distribution;
  Random random;
};

// Gives every row of a table room for one of an optimizer's states.
struct AddTableStateKernel : Kernel {
  explicit AddTableStateKernel(const KernelContext& context)
      : value(context.value(name_in(context.op.inputs, "W"), VarKind::kTable)),
        state(attr<std::string>(context.op, "state")),
        initial_value(attr(context.op, "value", 0.0)) {}

  void run() override { value.table->add_state(state, initial_value); }

  Value& value;
  std::string state;
  double initial_value;
};

void infer_lookup(ShapeContext& context) {
  const VarDesc& table = context.input("W");
  expect_var(table.kind == VarKind::kTable, table, "a table");
  infer_rows(context, table, context.input("Ids"));
}

// Reads rows from a table. merge_lookups has already rewritten the op, so its ids are distinct and
// have the shape [n, 1].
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

// Writes the distinct ids to Out, in the order in which they first appear. Each Index is a copy of
// the matching input, with each id replaced by its position in Out, or by -1 for the padding id.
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
    positions.clear();
    for (size_t i = 0; i < inputs.size(); ++i) {
      int64_t* index = overwrite_like<int64_t>(*indices[i], *inputs[i]);
      for (const int64_t id : inputs[i]->values<int64_t>()) {
        *index = id == padding ? int64_t{-1} : positions.insert(id);
        if (*index >= 0) distinct[*index] = id;
        ++index;
      }
    }
    out = slice_rows(storage, 0, std::ssize(positions));
    for (int64_t i = 0; height != 0 && i < out.size(); ++i) {
      if (distinct[i] >= 0 && distinct[i] < height) continue;
      fail_argument("the id {} is outside the embedding's range of 0 to {}", distinct[i],
                    height - 1);
    }
  }

  std::vector<const Tensor*> inputs;
  std::vector<Tensor*> indices;
  Tensor& out;
  int64_t height;  // Ids must lie in [0, height), unless this is 0.
  std::optional<int64_t> padding;
  IdIndex positions{IdIndex::Load::kQuarter};
  Tensor storage;  // Has room for all of the ids. Out is a view of its first rows.
};

// Declares a table of size {number of ids or kUnknownDim, width}, and appends a look-up in it.
Variable append_lookup(const Variable& ids, const Shape& size, const EmbeddingOptions& options,
                       const Initializer& fallback) {
  check_limits(options.limits);
  reserve_stored_name("embedding");
  const Variable table = declare_parameter({.name = weights_name(layer_name("embedding")),
                                            .kind = VarKind::kTable,
                                            .dtype = options.dtype,
                                            .shape = {kUnknownDim, size[1]},
                                            .attrs = table_attributes(options.limits)},
                                           options.param_attr, fallback, size[0]);
  Attributes attrs = {{"is_test", false}};
  if (const std::optional<int64_t> id = options.padding_idx)
    attrs["padding_idx"] = *id < 0 && size[0] != kUnknownDim ? size[0] + *id : *id;
  if (size[0] != kUnknownDim) attrs["height"] = size[0];
  return append_layer("lookup_table", {{"W", {table}}, {"Ids", {ids}}}, attrs);
}

}  // namespace

void register_lookup_host_ops(OpRegistry& registry) {
  registry.add({.type = "create_table",
                .infer = infer_create_table,
                .kernel = make_kernel<CreateTableKernel>,
                .on_host = true});
  registry.add({.type = "add_table_state",
                .infer = [](ShapeContext& context) { context.set_output_in_place("Out", "W"); },
                .kernel = make_kernel<AddTableStateKernel>,
                .in_place = true,
                .on_host = true});
  registry.add({.type = "lookup_table",
                .infer = infer_lookup,
                .gradient = gradient_op({"Ids"}, {"W"}),
                .kernel = make_kernel<LookupKernel>,
                .on_host = true});
  // This op needs no kernel, because merge_lookups replaces it with scatter_rows.
  registry.add({.type = "lookup_table_grad"});
  registry.add({.type = "unique_ids",
                .infer = infer_unique_ids,
                .kernel = make_kernel<UniqueIdsKernel>,
                .on_host = true});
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

// The ops on embedding tables, and the embedding layers. The ops create a table, find a batch's
// distinct ids and read their rows. Tables live in host memory, so all of them run on the host.
#include <algorithm>

#include "flotilla/ops/embedding/gather_ops.h"
#include "flotilla/ops/math/fill_ops.h"
#include "flotilla/ops/support/define_op.h"
#include "flotilla/runtime/table/show_click.h"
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
    if (var.attrs.contains(kCountsShows) && var.shape[1] > kCountColumns) out.table->count_shows();
    if (var.attrs.contains(kMatrixHeight)) out.table->keep_initial_values();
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
        initial_value(attr(context.op, "value", 0.0)) {
    if (context.op.attrs.contains("width")) width = attr<int64_t>(context.op, "width");
  }

  void run() override { value.table->add_state(state, initial_value, width); }

  Value& value;
  std::string state;
  double initial_value;
  std::optional<int64_t> width;
};

void infer_lookup(ShapeContext& context) {
  const VarDesc& table = context.input("W");
  expect_var(has_row_gradients(table) && table.shape.size() == 2, table, "a table");
  infer_rows(context, table, context.input("Ids"));
}

// Reads rows from a table or a matrix. merge_lookups has already rewritten the op, so its ids are
// distinct and have the shape [n, 1].
struct LookupKernel : Kernel {
  explicit LookupKernel(const KernelContext& context)
      : source(context.value(name_in(context.op.inputs, "W"), context.input_desc("W").kind)),
        ids(context.input("Ids")),
        out(context.output("Out")),
        absent(attr(context.op, "is_test", false) ? SparseTable::Absent::kZero
                                                  : SparseTable::Absent::kInitialValue),
        team(context.team) {}

  void run() override {
    if (source.table) {
      source.table->read(ids.values<int64_t>(), absent, out, team);
      return;
    }
    const Tensor& matrix = source.tensor;
    const int64_t row_bytes =
        matrix.shape()[1] * static_cast<int64_t>(element_size(matrix.dtype()));
    std::byte* to = overwrite_bytes(out, matrix.dtype(), {ids.size(), matrix.shape()[1]}).data();
    const std::byte* from = bytes_of(matrix).data();
    for (const int64_t id : ids.values<int64_t>()) {
      expect_row(id, row_count(matrix));
      to = std::copy_n(from + id * row_bytes, row_bytes, to);
    }
  }

  const Value& source;
  const Tensor& ids;
  Tensor& out;
  SparseTable::Absent absent;
  ThreadTeam& team;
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
      const std::span<const int64_t> ids = inputs[i]->values<int64_t>();
      for (size_t at = 0; at < ids.size(); ++at) {
        positions.prefetch_after(ids, at);
        index[at] = ids[at] == padding ? int64_t{-1} : positions.insert(ids[at]);
        if (index[at] >= 0) distinct[index[at]] = ids[at];
      }
    }
    out = slice_rows(storage, 0, std::ssize(positions));
    for (int64_t i = 0; height != 0 && i < out.size(); ++i) expect_row(distinct[i], height);
  }

  std::vector<const Tensor*> inputs;
  std::vector<Tensor*> indices;
  Tensor& out;
  int64_t height;  // Ids must lie in [0, height), unless this is 0.
  std::optional<int64_t> padding;
  IdIndex positions{IdIndex::Load::kQuarter};
  Tensor storage;  // Has room for all of the ids. Out is a view of its first rows.
};

// Turns the row gradients X of the matrix Param into a dense gradient.
struct DensifyRowsKernel : Kernel {
  explicit DensifyRowsKernel(const KernelContext& context)
      : rows(context.value(name_in(context.op.inputs, "X"), VarKind::kSparseRows).rows),
        out(context.output("Out")),
        var(context.output_desc("Out")) {}

  void run() override {
    const std::span<std::byte> whole = overwrite_bytes(out, var.dtype, var.shape);
    std::ranges::fill(whole, std::byte{0});
    const int64_t row_bytes = std::ssize(whole) / var.shape[0];
    expect_tensor(rows.values, var.dtype, {rows.ids.size(), var.shape[1]}, "the gradient");
    const std::byte* from = bytes_of(rows.values).data();
    for (const int64_t id : rows.ids.values<int64_t>()) {
      expect_row(id, var.shape[0]);
      std::copy_n(std::exchange(from, from + row_bytes), row_bytes, &whole[id * row_bytes]);
    }
  }

  const SparseRows& rows;
  Tensor& out;
  VarDesc var;
};

void infer_densify_rows(ShapeContext& context) {
  const VarDesc& matrix = context.float_input("Param");
  expect_var(matrix.persistable && matrix.shape.size() == 2 && !has_any_rows(matrix.shape), matrix,
             "a stored matrix");
  context.set_output("Out", matrix);
}

void check_embedding_size(const Shape& size) {
  if (size.size() != 2 || size[0] < 1)
    fail_argument("an embedding's size is {{number of ids, width}}, not {}", shape_text(size));
}

// Declares a table of size {number of ids or kUnknownDim, width}, and appends a look-up in it.
Variable append_lookup(const Variable& ids, const Shape& size, const EmbeddingOptions& options,
                       const Initializer& fallback) {
  check_limits(options.limits);
  Attributes table_attrs = table_attributes(options.limits);
  int64_t width = size[1];
  if (options.show_click) {
    const int64_t weights = width - (options.show_click->in_output ? 2 : 0);
    if (weights < 1) fail_argument("a width of {} leaves no room for a weight", width);
    width = kCountColumns + weights;
    table_attrs[kCountsShows] = true;
  }
  reserve_stored_name("embedding");
  const Variable table = declare_parameter({.name = weights_name(layer_name("embedding")),
                                            .kind = VarKind::kTable,
                                            .dtype = options.dtype,
                                            .shape = {kUnknownDim, width},
                                            .attrs = table_attrs},
                                           options.param_attr, fallback, size[0]);
  Attributes attrs = {{"is_test", false}};
  if (const std::optional<int64_t> id = options.padding_idx)
    attrs["padding_idx"] = *id < 0 && size[0] != kUnknownDim ? size[0] + *id : *id;
  if (size[0] != kUnknownDim) attrs["height"] = size[0];
  Variable rows = append_layer("lookup_table", {{"W", {table}}, {"Ids", {ids}}}, attrs);
  if (!options.show_click) return rows;
  const auto as_count = [&](const Variable& given) {
    const bool needs_no_cast = given.dtype() == options.dtype && given.program() == rows.program();
    return (needs_no_cast ? given : layers::cast(given, options.dtype)).name();
  };
  return append_layer("show_click", {{"X", {rows}}},
                      {{"show", as_count(options.show_click->show)},
                       {"click", as_count(options.show_click->click)},
                       {"outputs_counts", options.show_click->in_output}});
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
  registry.add({.type = "densify_rows",
                .infer = infer_densify_rows,
                .kernel = make_kernel<DensifyRowsKernel>,
                .on_host = true});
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
  check_embedding_size(size);
  return append_lookup(ids, size, options, initializer::xavier_uniform());
}

Variable create_embedding_matrix(const Shape& size, DataType dtype, const ParamAttr& attr) {
  check_embedding_size(size);
  reserve_stored_name("embedding");
  return declare_parameter({.name = weights_name(layer_name("embedding")),
                            .dtype = dtype,
                            .shape = size,
                            .attrs = {{kRowGradients, true}}},
                           attr, initializer::xavier_uniform());
}

Variable create_embedding_table(const Shape& size, DataType dtype, const ParamAttr& attr) {
  check_embedding_size(size);
  reserve_stored_name("embedding");
  return declare_parameter({.name = weights_name(layer_name("embedding")),
                            .kind = VarKind::kTable,
                            .dtype = dtype,
                            .shape = {kUnknownDim, size[1]},
                            .attrs = {{kMatrixHeight, size[0]}}},
                           attr, initializer::xavier_uniform(), size[0]);
}

Variable lookup(const Variable& matrix, const Variable& ids, std::optional<int64_t> padding_idx) {
  const VarDesc var = matrix.desc();
  const bool is_table = var.attrs.contains(kMatrixHeight);
  expect_var((is_table || var.kind == VarKind::kTensor) && var.shape.size() == 2, var, "a matrix");
  const int64_t height = attr({.attrs = var.attrs}, kMatrixHeight, var.shape[0]);
  Attributes attrs;
  if (is_table) attrs = {{"height", height}, {"is_test", false}};
  if (padding_idx) attrs["padding_idx"] = *padding_idx < 0 ? height + *padding_idx : *padding_idx;
  const Variable wide_ids = ids.dtype() == kInt32 ? cast(ids, kInt64) : ids;
  if (!has_row_gradients(var))
    return append_layer("gather", {{"X", {matrix}}, {"Index", {wide_ids}}}, attrs);
  return append_layer("lookup_table", {{"W", {matrix}}, {"Ids", {unsqueeze(wide_ids, {-1})}}},
                      attrs);
}

Variable all_rows(const Variable& matrix) {
  const VarDesc var = matrix.desc();
  const int64_t height =
      attr({.attrs = var.attrs}, kMatrixHeight, var.shape.empty() ? kUnknownDim : var.shape[0]);
  expect_var(has_row_gradients(var) && height != kUnknownDim, var, "an embedding of bounded ids");
  return append_layer("lookup_table", {{"W", {matrix}}, {"Ids", {unsqueeze(range(height), {-1})}}},
                      {{kReadsAllRows, true}});
}

Variable embedding_v2(const Variable& ids, const Shape& size, const EmbeddingOptions& options) {
  Shape column(ids.shape().size(), 0);
  column.push_back(1);
  return embedding(reshape(ids, column), size, options);
}

}  // namespace layers

}  // namespace flotilla

#include <algorithm>

#include "flotilla/runtime/program/value.h"
#include "flotilla/runtime/registry/op_registry.h"
#include "flotilla/runtime/table/sparse_table.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/trainer/paddle/export_files.h"
#include "flotilla/trainer/paddle/export_model.h"
#include "flotilla/trainer/paddle/op_import.h"
#include "flotilla/trainer/paddle/paddle_types.h"
#include "flotilla/trainer/paddle/tensor_file.h"
#include "flotilla/trainer/predictor.h"

namespace flotilla::paddle {
namespace {

constexpr int64_t kFormatVersion = 2'006'000;

// Under the table's own name, a warm start would take its row numbers for ids.
std::string embedding_name(const std::string& table) { return table + ".rows"; }

// What Paddle's form of an op must also be given to write.
Names side_outputs_of(const std::string& type) {
  if (type == "reshape2" || type == "transpose2") return {"XShape"};
  if (type == "layer_norm") return {"Mean", "Variance"};
  return type == "sequence_pool" ? Names{"MaxIndex"} : Names();
}

// Row 0 of every embedding is zeros, and row i + 1 is that of ids[i].
class ProgramExporter {
 public:
  ProgramExporter(const InferenceModel& model, const std::vector<int64_t>& ids)
      : model_(model), source_(global_block_of(model.program)), ids_(ids) {}

  wire::Program run() {
    program_.mutable_version()->set_number(kFormatVersion);
    block_.set_index(0);
    block_.set_parent(-1);
    add_variable("feed", kFeedList, true);
    add_variable("fetch", kFetchList, true);
    for (int64_t column = 0; const std::string& name : model_.feed_names)
      add_op({"feed", {{"X", {"feed"}}}, {{"Out", {name}}}, {{"col", column++}}});
    for (const OpDesc& op : source_.ops) convert(op);
    for (int64_t column = 0; const Variable& target : model_.targets)
      add_op({"fetch", {{"X", {target.name()}}}, {{"Out", {"fetch"}}}, {{"col", column++}}});
    expect_ids_only_for_lookups();
    if (refusals_.empty()) return program_;
    fail_argument("the model cannot be written for Paddle, because of {}",
                  join({refusals_.begin(), refusals_.end()}, "; "));
  }

  // By their names in Paddle, which is the order of their file.
  const std::map<std::string, VarDesc>& parameters() const { return parameters_; }

 private:
  void convert(OpDesc op) {
    if (op.type == "increment") return;  // It counts only in training.
    if (op.type == "dropout") {
      const bool is_upscaled =
          attr<std::string>(op, "dropout_implementation", "") == "upscale_in_train";
      op = {"scale",
            {{"X", op.inputs["X"]}},
            {{"Out", op.outputs["Out"]}},
            {{"scale", is_upscaled ? 1 : 1 - attr<double>(op, "dropout_prob")}}};
    }
    const ImportRule* rule = import_rule(op.type);
    if (rule == nullptr || op_registry().find(op.type).is_custom) {
      refusals_.insert("the op " + quote(op.type));
      return;
    }
    std::erase_if(op.attrs, [&](const auto& entry) {
      return std::ranges::count(rule->attributes, entry.first) == 0;
    });
    for (auto& [name, value] : op.attrs) {
      if (name.ends_with("dtype"))
        value = int64_t{element_number(parse_dtype(attr<std::string>(op, name)))};
    }
    if (op.type == "sequence_pool") op.attrs["is_test"] = true;
    if (op.type == "lookup_table") convert_lookup(op);
    for (const std::string& slot : side_outputs_of(op.type)) {
      const std::string name = all_outputs(op).front() + "." + slot;
      describe_tensor(kFloat32, {},
                      *add_variable(name, kDense, false).mutable_dense()->mutable_tensor());
      op.outputs[slot] = {name};
    }
    add_op(op);
  }

  void convert_lookup(OpDesc& op) {
    int64_t padding = -1;
    if (op.attrs.contains("padding_idx")) {
      const auto found = std::ranges::equal_range(ids_, attr<int64_t>(op, "padding_idx"));
      if (!found.empty()) padding = found.begin() - ids_.begin() + 1;
    }
    op.attrs["padding_idx"] = padding;
    VarDesc table = var_in(source_, name_in(op.inputs, "W"));
    op.inputs["W"] = {embedding_name(table.name)};
    table.shape[0] = std::ssize(ids_) + 1;
    declare(embedding_name(table.name), table);
  }

  // A server puts row numbers in the place of ids, so nothing may compute with those.
  void expect_ids_only_for_lookups() {
    NameSet ids;
    for (auto op = source_.ops.rbegin(); op != source_.ops.rend(); ++op) {
      if (op->type == "lookup_table") ids.insert(name_in(op->inputs, "Ids"));
      for (const std::string& name : only_moves(*op) ? all_outputs(*op) : Names()) {
        if (ids.contains(name)) std::ranges::copy(all_inputs(*op), std::inserter(ids, ids.end()));
      }
    }
    for (const OpDesc& op : source_.ops) {
      for (const std::string& name : all_variables(op)) {
        if (!ids.contains(name)) continue;
        if (only_moves(op)) std::ranges::copy(all_outputs(op), std::inserter(ids, ids.end()));
        if (!only_moves(op) && op.type != "lookup_table")
          refusals_.insert(
              fmt::format("the ids {}, which {} computes with", quote(name), quote(op.type)));
      }
    }
  }

  static bool only_moves(const OpDesc& op) {
    const Names types = {"concat", "reshape2", "slice", "split", "transpose2"};
    return std::ranges::count(types, op.type) != 0;
  }

  wire::Variable::Type& add_variable(const std::string& name, VariableKind kind, bool is_stored) {
    if (!declared_.insert(name).second) refusals_.insert("its variable called " + quote(name));
    wire::Variable& variable = *block_.add_variables();
    variable.set_name(name);
    variable.set_persistable(is_stored);
    variable.mutable_type()->set_kind(kind);
    return *variable.mutable_type();
  }

  void declare(const std::string& name, const VarDesc& var) {
    if (!ours_.insert(var.name).second) return;
    wire::Variable::WithOffsets& type =
        *add_variable(name, kDense, var.persistable).mutable_dense();
    describe_tensor(var.dtype, var.shape, *type.mutable_tensor());
    type.set_levels(var.lod_level);
    if (var.persistable) parameters_[name] = var;
  }

  void add_op(const OpDesc& op) {
    wire::Op& added = *block_.add_ops();
    added.set_type(op.type);
    for (const bool is_input : {true, false}) {
      for (const auto& [slot, names] : is_input ? op.inputs : op.outputs) {
        wire::Op::Slot& filled = is_input ? *added.add_inputs() : *added.add_outputs();
        filled.set_name(slot);
        filled.mutable_variables()->Assign(names.begin(), names.end());
      }
    }
    for (const std::string& name : all_variables(op)) {
      if (source_.vars.contains(name)) declare(name, var_in(source_, name));
    }
    const Width width =
        op.type == "fill_constant" || op.type == "lookup_table" ? Width::kWide : Width::kNarrow;
    for (const auto& [name, value] : op.attrs)
      add_attribute(name, value, name == "dtype" ? Width::kNarrow : width, added);
  }

  const InferenceModel& model_;
  const BlockDesc& source_;
  const std::vector<int64_t>& ids_;
  wire::Program program_;
  wire::Program::Block& block_ = *program_.add_blocks();
  NameSet declared_;  // By Paddle's names,
  NameSet ours_;      // and by ours.
  std::map<std::string, VarDesc> parameters_;
  NameSet refusals_;
};

void write_parameter(const VarDesc& var, const Scope& scope, const std::vector<int64_t>& ids,
                     const PendingFile& file) {
  write_tensor_head(var.dtype, var.shape, file);
  const bool is_table = var.kind == VarKind::kTable;
  const Tensor first = is_table ? Tensor(var.dtype, {var.shape[1]}) : scope.get(var.name);
  file.write(bytes_of(first));
  if (is_table) write_rows(table_in(scope, var.name), ids, file);
}

}  // namespace
}  // namespace flotilla::paddle

namespace flotilla {

std::vector<std::string> export_for_paddle(const InferenceModel& model,
                                           const std::filesystem::path& prefix) {
  ExportFiles files(prefix);
  std::vector<int64_t> ids;
  for (const auto& [name, var] : global_block_of(model.program).vars) {
    if (var.kind == VarKind::kTable) merge_ids_of(table_in(model.scope, name), ids);
  }
  paddle::ProgramExporter exporter(model, ids);
  const std::string program = exporter.run().SerializeAsString();
  files.add(".pdmodel").write(program);
  const PendingFile& parameters = files.add(".pdiparams");
  for (const auto& [name, var] : exporter.parameters())
    paddle::write_parameter(var, model.scope, ids, parameters);
  files.add_array(".ids.npy", kInt64, {std::ssize(ids)}).write(std::as_bytes(std::span(ids)));
  if (const auto schema = model.metadata.find(kSchemaKey); schema != model.metadata.end())
    files.add(".schema.json").write(schema->second);
  return files.commit();
}

}  // namespace flotilla

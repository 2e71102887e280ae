#include "flotilla/trainer/paddle/program_export.h"

#include <algorithm>
#include <numeric>

#include "flotilla/ops/support/shape_attribute.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/registry/op_registry.h"
#include "flotilla/trainer/paddle/op_import.h"
#include "flotilla/trainer/paddle/paddle_types.h"

namespace flotilla::paddle {
namespace {

constexpr int64_t kFormatVersion = 2'006'000;  // Paddle 2.6.0.

// Paddle passes a model's inputs and outputs through two variables with these names.
constexpr const char* kFeedVariable = "feed";
constexpr const char* kFetchVariable = "fetch";

// Returns the name of the dense embedding that stands for a table. If it had the table's own name,
// a warm start from the export would take its row numbers for ids.
std::string embedding_name(const std::string& table) { return table + ".rows"; }

// Returns the output slots that Paddle requires of an op, and that Flotilla's op does not have.
Names side_output_slots(const std::string& type) {
  if (type == "reshape2" || type == "transpose2") return {"XShape"};
  if (type == "layer_norm") return {"Mean", "Variance"};
  if (type == "sequence_pool") return {"MaxIndex"};
  if (type == "softmax_with_cross_entropy") return {"Softmax"};
  if (type == "batch_norm") return {"SavedMean", "SavedVariance"};
  return {};
}

// Returns the `scale` op that computes what a dropout op computes in prediction.
OpDesc dropout_as_scale(const OpDesc& dropout) {
  const bool was_upscaled =
      attr<std::string>(dropout, "dropout_implementation", "") == "upscale_in_train";
  const double factor = was_upscaled ? 1 : 1 - attr<double>(dropout, "dropout_prob");
  return {"scale",
          {{"X", names_in(dropout.inputs, "X")}},
          {{"Out", names_in(dropout.outputs, "Out")}},
          {{"scale", factor}}};
}

// Drops the attributes that the rule does not name, and turns names of types into Paddle's numbers.
void convert_attributes(const ImportRule& rule, OpDesc& op) {
  std::erase_if(op.attrs, [&](const auto& entry) {
    return std::ranges::count(rule.attributes, entry.first) == 0;
  });
  for (auto& [name, value] : op.attrs) {
    if (name.ends_with("dtype"))
      value = int64_t{element_number(parse_dtype(attr<std::string>(op, name)))};
  }
  if (op.type == "sequence_pool") op.attrs["is_test"] = true;
}

// Returns the width that Paddle requires of an attribute that holds integers.
IntegerWidth attribute_width(const std::string& op_type, const std::string& attribute) {
  const bool op_uses_64_bits = op_type == "fill_constant" || op_type.starts_with("lookup_table") ||
                               attribute == "int64_values";
  return op_uses_64_bits && attribute != "dtype" ? IntegerWidth::k64Bits : IntegerWidth::k32Bits;
}

// Returns the constant that a `range` op of a known size gives.
OpDesc range_as_constant(const OpDesc& range) {
  const auto shape = attr<Shape>(range, "shape");
  std::vector<int64_t> values(element_count(shape));
  std::iota(values.begin(), values.end(), 0);
  return {"assign_value",
          {},
          range.outputs,
          {{"shape", shape}, {"dtype", std::string("int64")}, {"values", values}}};
}

bool only_rearranges_elements(const OpDesc& op) {
  const Names types = {"concat", "reshape2", "slice", "split", "transpose2"};
  return std::ranges::count(types, op.type) != 0;
}

void insert_names(const Names& names, NameSet& set) { set.insert(names.begin(), names.end()); }

// Returns the variables whose elements reach a look-up as ids, directly or after rearranging.
NameSet lookup_id_sources(const BlockDesc& block) {
  NameSet sources;
  for (auto op = block.ops.rbegin(); op != block.ops.rend(); ++op) {
    if (op->type == "lookup_table" &&
        var_in(block, name_in(op->inputs, "W")).kind == VarKind::kTable)
      sources.insert(name_in(op->inputs, "Ids"));
    if (!only_rearranges_elements(*op)) continue;
    for (const std::string& output : all_outputs(*op)) {
      if (sources.contains(output)) insert_names(all_inputs(*op), sources);
    }
  }
  return sources;
}

// Builds one Paddle program. It goes on past an op that it cannot export, so that one error can
// name them all. It borrows the model and the ids, is used once, and is not thread-safe.
class ProgramExporter {
 public:
  ProgramExporter(const InferenceModel& model, const std::vector<int64_t>& ids,
                  const FeedNames& feed_names)
      : model_(model), source_(global_block_of(model.program)), ids_(ids), new_names_(feed_names) {
    // Another variable may have the name that a feed is to take.
    for (const auto& [own, wanted] : feed_names) new_names_.emplace(wanted, wanted + ".inner");
  }

  ExportedProgram run() {
    program_.mutable_version()->set_number(kFormatVersion);
    block_.set_index(0);
    block_.set_parent(-1);
    add_variable(kFeedVariable, kFeedList, /*is_persistable=*/true);
    add_variable(kFetchVariable, kFetchList, /*is_persistable=*/true);
    for (int64_t column = 0; const std::string& name : model_.feed_names)
      add_op({"feed", {{"X", {kFeedVariable}}}, {{"Out", {name}}}, {{"col", column++}}});
    for (const OpDesc& op : source_.ops) convert(op);
    for (int64_t column = 0; const Variable& target : model_.targets)
      add_op({"fetch", {{"X", {target.name()}}}, {{"Out", {kFetchVariable}}}, {{"col", column++}}});
    report_arithmetic_on_ids();
    if (!problems_.empty()) {
      fail_argument("the model cannot be written for Paddle, because of {}",
                    join({problems_.begin(), problems_.end()}, "; "));
    }
    return {.serialized = program_.SerializeAsString(), .parameters = parameters_};
  }

 private:
  void convert(OpDesc op) {
    if (op.type == "increment") return;  // This op counts steps, which matter only in training.
    const bool is_custom = op_registry().find(op.type).is_custom;
    if (op.type == "dropout") op = dropout_as_scale(op);
    if (op.type == "range" && !op.inputs.contains(kSizesSlot)) op = range_as_constant(op);
    if (op.type == "gather" && var_in(source_, name_in(op.inputs, "X")).shape.size() == 2 &&
        is_float(var_in(source_, name_in(op.inputs, "X")).dtype))
      op = {"lookup_table_v2",
            {{"W", op.inputs["X"]}, {"Ids", op.inputs["Index"]}},
            op.outputs,
            op.attrs};
    if (op.type == "assign_value")
      op.attrs[values_attribute(parse_dtype(attr<std::string>(op, "dtype")))] = op.attrs["values"];
    if (op.inputs.contains(kSizesSlot)) convert_sizes(op);
    report_other_shapes(op);
    // The import rules list Paddle's ops and their attributes, so they serve for export too.
    const ImportRule* rule = import_rule(op.type);
    if (rule == nullptr || is_custom) {
      problems_.insert("the op " + quote(op.type));
      return;
    }
    convert_attributes(*rule, op);
    if (op.type == "lookup_table" &&
        var_in(source_, name_in(op.inputs, "W")).kind == VarKind::kTable)
      convert_lookup(op);
    add_side_outputs(op);
    add_op(op);
  }

  // If a variable gives one of an op's sizes, Paddle wants a variable for each.
  void convert_sizes(OpDesc& op) {
    const Names given = std::move(op.inputs.extract(kSizesSlot).mapped());
    const char* slot = op.type == "fill_constant"
                           ? "ShapeTensorList"
                           : (op.type == "reshape2" ? "ShapeTensor" : "expand_shapes_tensor");
    auto shape = attr<Shape>(op, "shape");
    auto next = given.begin();
    for (int64_t& size : shape) {
      if (size == kGivenByVariable) {
        op.inputs[slot].push_back(*next++);
        size = kUnknownDim;
        continue;
      }
      const std::string name =
          fmt::format("{}.size_{}", all_outputs(op).front(), op.inputs[slot].size());
      declare_once(name, {.name = name, .dtype = kInt32, .shape = {1}});
      add_op({"fill_constant",
              {},
              {{"Out", {name}}},
              {{"shape", Shape{1}},
               {"dtype", int64_t{element_number(kInt32)}},
               {"value", static_cast<double>(size)}}});
      op.inputs[slot].push_back(name);
    }
    op.attrs["shape"] = shape;
  }

  // These ops of Paddle's take fewer shapes and types than Flotilla's.
  void report_other_shapes(const OpDesc& op) {
    const auto shape = [&](const char* slot) {
      return var_in(source_, name_in(op.inputs, slot)).shape;
    };
    if (op.type == "where" &&
        !(shapes_agree(shape("X"), shape("Y")) && shapes_agree(shape("X"), shape("Condition"))))
      problems_.insert("a 'where' that broadcasts");
    if (op.type == "gather" && (shape("Index").size() != 1 || op.attrs.contains("padding_idx")))
      problems_.insert("a 'gather' with padding, or with an index that is not a list");
    if (op.type == "assign_value" &&
        (op.attrs.contains("float64_values") || op.attrs.contains("bool_values")))
      problems_.insert("a constant of float64 or bool");
  }

  // Makes a look-up read the dense embedding that stands for its table, and declares that.
  void convert_lookup(OpDesc& op) {
    int64_t padding_row = -1;  // To Paddle, -1 means that there is no padding.
    if (op.attrs.contains("padding_idx")) {
      const auto found = std::ranges::equal_range(ids_, attr<int64_t>(op, "padding_idx"));
      if (!found.empty()) padding_row = found.begin() - ids_.begin() + 1;
    }
    op.attrs["padding_idx"] = padding_row;
    VarDesc table = var_in(source_, name_in(op.inputs, "W"));
    op.inputs["W"] = {embedding_name(table.name)};
    table.shape[0] = std::ssize(ids_) + 1;
    declare_once(embedding_name(table.name), table);
  }

  void add_side_outputs(OpDesc& op) {
    for (const std::string& slot : side_output_slots(op.type)) {
      const std::string name = all_outputs(op).front() + "." + slot;
      wire::Variable::Type& type = add_variable(name, kDense, /*is_persistable=*/false);
      describe_tensor(kFloat32, {}, *type.mutable_dense()->mutable_tensor());
      op.outputs[slot] = {name};
    }
  }

  // Whoever serves the export feeds row numbers in place of ids. An op that computed with the ids
  // would then give another result, so ids may only be rearranged and looked up.
  void report_arithmetic_on_ids() {
    NameSet id_variables = lookup_id_sources(source_);
    for (const OpDesc& op : source_.ops) {
      for (const std::string& name : all_variables(op)) {
        if (!id_variables.contains(name)) continue;
        if (only_rearranges_elements(op)) {
          insert_names(all_outputs(op), id_variables);
        } else if (op.type != "lookup_table") {
          problems_.insert(
              fmt::format("the ids {}, which {} computes with", quote(name), quote(op.type)));
        }
      }
    }
  }

  const std::string& name_in_paddle(const std::string& name) const {
    const auto found = new_names_.find(name);
    return found == new_names_.end() ? name : found->second;
  }

  void fill_slot(const std::string& name, const Names& variables, wire::Op::Slot& slot) const {
    slot.set_name(name);
    for (const std::string& variable : variables) slot.add_variables(name_in_paddle(variable));
  }

  // Adds a variable to Paddle's block, and returns its type for the caller to complete.
  wire::Variable::Type& add_variable(const std::string& name, VariableKind kind,
                                     bool is_persistable) {
    const bool is_new_name = paddle_names_.insert(name).second;
    if (!is_new_name) problems_.insert("its variable called " + quote(name));
    wire::Variable& variable = *block_.add_variables();
    variable.set_name(name_in_paddle(name));
    variable.set_persistable(is_persistable);
    variable.mutable_type()->set_kind(kind);
    return *variable.mutable_type();
  }

  // Declares one of the model's variables under `paddle_name`, unless it is already declared.
  void declare_once(const std::string& paddle_name, const VarDesc& var) {
    if (!exported_variables_.insert(var.name).second) return;
    wire::Variable::WithOffsets& type =
        *add_variable(paddle_name, kDense, var.persistable).mutable_dense();
    describe_tensor(var.dtype, var.shape, *type.mutable_tensor());
    type.set_levels(var.lod_level);
    if (var.persistable) parameters_[name_in_paddle(paddle_name)] = var;
  }

  // Appends an op that is already in Paddle's form, and declares the variables that it uses.
  void add_op(const OpDesc& op) {
    wire::Op& added = *block_.add_ops();
    added.set_type(op.type);
    for (const auto& [slot, names] : op.inputs) fill_slot(slot, names, *added.add_inputs());
    for (const auto& [slot, names] : op.outputs) fill_slot(slot, names, *added.add_outputs());
    for (const std::string& name : all_variables(op)) {
      if (source_.vars.contains(name)) declare_once(name, var_in(source_, name));
    }
    for (const auto& [name, value] : op.attrs)
      add_attribute(name, value, attribute_width(op.type, name), added);
  }

  const InferenceModel& model_;
  const BlockDesc& source_;
  const std::vector<int64_t>& ids_;
  FeedNames new_names_;
  wire::Program program_;
  wire::Program::Block& block_ = *program_.add_blocks();
  NameSet paddle_names_;        // The names that are taken in `block_`.
  NameSet exported_variables_;  // The variables of `source_` that have been declared.
  std::map<std::string, VarDesc> parameters_;
  NameSet problems_;  // Each is a phrase for the error message.
};

}  // namespace

ExportedProgram export_program(const InferenceModel& model, const std::vector<int64_t>& ids,
                               const FeedNames& feed_names) {
  return ProgramExporter(model, ids, feed_names).run();
}

}  // namespace flotilla::paddle

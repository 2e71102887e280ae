#include "flotilla/trainer/paddle/import_model.h"

#include <algorithm>

#include "flotilla/pserver/snapshot/value_loader.h"
#include "flotilla/runtime/defaults.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/tensor/shape.h"
#include "flotilla/trainer/paddle/op_import.h"
#include "flotilla/trainer/paddle/warm_start.h"

namespace flotilla::paddle {
namespace {

template <typename WireSlots>
Slots slots_of(const WireSlots& slots) {
  Slots filled;
  for (const wire::Op::Slot& slot : slots) {
    if (!slot.variables().empty())
      filled[slot.name()] = {slot.variables().begin(), slot.variables().end()};
  }
  return filled;
}

// Converts a block of Paddle's op by op. It goes on past what it cannot convert, so that one error
// lists all of that.
class ProgramImporter {
 public:
  explicit ProgramImporter(const wire::Program::Block& block) : block_(block) {
    for (const wire::Variable& variable : block.variables()) declared_[variable.name()] = &variable;
    for (const wire::Op& op : block.ops()) {
      if (op.type().starts_with("lookup_table")) continue;
      for (const wire::Op::Slot& slot : op.inputs())
        read_whole_.insert(slot.variables().begin(), slot.variables().end());
    }
  }

  InferenceModel run(const std::filesystem::path& path) {
    if (std::ranges::count(block_.ops(), "fetch", &wire::Op::type) == 0) {
      fail(ErrorCode::kBadData,
           "{} fetches nothing, so it is not an inference model; save it with "
           "save_inference_model or jit.save",
           quote(path.native()));
    }
    const ProgramGuard guard(model_.program, Program());
    for (const wire::Op& op : block_.ops()) {
      OpDesc desc{op.type(), slots_of(op.inputs()), slots_of(op.outputs())};
      try {
        import(op, desc);
      } catch (const Error& error) {
        refuse(fmt::format("{}, where {}", quote(op.type()), error.what()));
      }
      for (const std::string& name : all_outputs(desc)) values_.try_emplace(name);
    }
    if (!refusals_.empty()) {
      fail(ErrorCode::kBadData, "{} uses what Flotilla does not support: {}", quote(path.native()),
           join(refusals_, "; "));
    }
    for (const auto& [column, name] : feeds_) model_.feed_names.push_back(name);
    for (const auto& [column, target] : targets_) model_.targets.push_back(target);
    return model_;
  }

 private:
  void refuse(const std::string& what) {
    constexpr size_t kMostRefusals = 200;
    if (refusals_.size() < kMostRefusals && std::ranges::count(refusals_, what) == 0)
      refusals_.push_back(what);
  }

  void import(const wire::Op& op, OpDesc& desc) {
    static const ImportRule edge{{"X"}, {"col"}};
    const bool is_edge = desc.type == "feed" || desc.type == "fetch";
    const ImportRule* rule = is_edge ? &edge : import_rule(desc.type);
    if (rule == nullptr) {
      refuse("the op " + quote(desc.type));
      return;
    }
    if (!take_attributes(op, *rule, desc)) return;
    if (desc.type == "feed") {
      add_feed(desc);
      return;
    }
    ForeignOp foreign{desc, {}};
    for (const auto& [slot, names] : desc.inputs) {
      for (const std::string& name : names) {
        const std::optional<Variable> input = value_named(name, slot == "W" ? &desc : nullptr);
        if (!input) return;
        foreign.inputs[slot].push_back(*input);
      }
    }
    if (desc.type == "fetch") {
      targets_.emplace(attr<int64_t>(desc, "col"), foreign.input());
      return;
    }
    const std::vector<Variable> results =
        rule->convert ? rule->convert(foreign)
                      : append_layer(desc.type, foreign.inputs, desc.attrs, rule->outputs);
    Names outputs;
    for (const std::string& slot : rule->outputs)
      std::ranges::copy(names_in(desc.outputs, slot), std::back_inserter(outputs));
    if (outputs.size() != results.size())
      fail_argument("it has {} outputs, and should have {}", outputs.size(), results.size());
    for (const std::string& name : all_outputs(desc)) {
      if (!values_.contains(name)) side_outputs_[name] = desc.type;
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      values_[outputs[i]] = results[i];
      side_outputs_.erase(outputs[i]);
    }
  }

  // Copies the op's attributes into `desc`. Returns whether the rule knows all its attributes and
  // inputs.
  bool take_attributes(const wire::Op& op, const ImportRule& rule, OpDesc& desc) {
    bool is_known = true;
    const auto refuse_part = [&](const char* kind, const std::string& name) {
      refuse(fmt::format("the {} {} of {}", kind, quote(name), quote(desc.type)));
      is_known = false;
    };
    for (const auto& [slot, names] : desc.inputs) {
      if (std::ranges::count(rule.inputs, slot) == 0) refuse_part("input", slot);
    }
    for (const wire::Op::Attribute& attribute : op.attributes()) {
      const std::optional<Attribute> value = value_of(attribute);
      const bool is_named = std::ranges::count(rule.attributes, attribute.name()) != 0;
      if (is_named && value) {
        desc.attrs[attribute.name()] = *value;
      } else if (is_named || !is_immaterial(attribute.name(), value)) {
        refuse_part("attribute", attribute.name());
      }
    }
    return is_known;
  }

  const wire::Variable& declaration_of(const std::string& name) const {
    const auto found = declared_.find(name);
    if (found == declared_.end()) fail_argument("{} is not declared", quote(name));
    return *found->second;
  }

  VarDesc dense_var(const std::string& name) const {
    const wire::Variable::Type& type = declaration_of(name).type();
    if (type.kind() != kDense) fail_argument("{} is not a dense tensor", quote(name));
    return {.name = name,
            .dtype = element_type(type.dense().tensor().element()),
            .shape = shape_of(type.dense().tensor()),
            .lod_level = type.dense().levels()};
  }

  Variable declare(const VarDesc& var) {
    declare_var(ProgramAccess::edit(model_.program).blocks.front(), var);
    return *(values_[var.name] = model_.program.global_block().var(var.name));
  }

  void add_feed(const OpDesc& desc) {
    const Variable feed = declare(dense_var(name_in(desc.outputs, "Out")));
    if (!feeds_.emplace(attr<int64_t>(desc, "col"), feed.name()).second)
      fail_argument("two have the same column");
  }

  // Returns nothing if the value comes from an op that was refused. A parameter that `lookup` reads
  // becomes a table, unless another op reads it too.
  std::optional<Variable> value_named(const std::string& name, const OpDesc* lookup) {
    if (const auto side = side_outputs_.find(name); side != side_outputs_.end())
      refuse(fmt::format("the side output {} of {}", quote(name), quote(side->second)));
    const auto found = values_.find(name);
    if (found != values_.end() && (found->second || !refusals_.empty())) return found->second;
    if (!declaration_of(name).persistable()) fail_argument("nothing computes {}", quote(name));
    // The servers' tables declare no type or shape of their own.
    const bool has_any_id =
        lookup != nullptr && declaration_of(name).type().kind() == kSelectedRows;
    VarDesc var = dense_var(has_any_id ? name_in(lookup->outputs, "Out") : name);
    if (has_any_id || (lookup != nullptr && !read_whole_.contains(name))) {
      if (!has_any_id) var.attrs["height"] = var.shape.front();
      var.kind = VarKind::kTable;
      var.shape = {kUnknownDim, var.shape.back()};
    }
    var.name = name;
    var.lod_level = 0;
    var.persistable = var.is_parameter = true;
    return declare(var);
  }

  const wire::Program::Block& block_;
  std::map<std::string, const wire::Variable*> declared_;
  std::map<std::string, std::optional<Variable>> values_;  // What each of Paddle's names now is.
  std::map<std::string, std::string> side_outputs_;        // Each maps to the type of its op.
  NameSet read_whole_;                                     // The inputs of all ops but look-ups.
  std::map<int64_t, std::string> feeds_;
  std::multimap<int64_t, Variable> targets_;
  Names refusals_;
  InferenceModel model_;
};

}  // namespace

InferenceModel import_model(const SavedFiles& files) {
  const std::filesystem::path& path = files.program_path();
  if (path.empty()) {
    fail(ErrorCode::kConfiguration,
         "{} has parameters of Paddle's, but no .pdmodel or __model__; if the program has another "
         "name, rename it __model__",
         quote(files.folder().native()));
  }
  InferenceModel model = ProgramImporter(files.read_program().blocks(0)).run(path);
  const BlockDesc& block = global_block_of(model.program);
  create_empty_tables(block, model.scope);
  const Matches matches = load_matching(files, {whole_placement(block), model.scope});
  if (!matches.missing.empty()) {
    fail(ErrorCode::kBadData, "there are no values for {}, which {} needs{}", join(matches.missing),
         quote(path.native()),
         files.table_folders().empty()
             ? "; open a model that Fleet saved by the folder above dnn_plugin"
             : "");
  }
  return model;
}

}  // namespace flotilla::paddle

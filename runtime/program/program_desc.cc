#include "flotilla/runtime/program/program_desc.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/program/derived_names.h"
#include "flotilla/runtime/tensor/shape.h"

namespace flotilla {

void check_var_desc(const VarDesc& var) {
  if (var.name.empty()) fail_argument("a variable needs a name");
  element_count(var.shape);
  // Stored values are saved and sliced by rows, and a sequence is a run of rows.
  const bool is_kept_by_rows = var.persistable || var.kind != VarKind::kTensor;
  const int64_t row_size = element_count(var.shape, 1);
  const bool has_empty_rows =
      var.shape.size() > 1 && std::count(var.shape.begin() + 1, var.shape.end(), 0) != 0;
  if (has_empty_rows || (is_kept_by_rows && row_size == kUnknownDim) ||
      (var.shape.empty() && (is_kept_by_rows || var.lod_level != 0))) {
    fail_argument(
        "variable {} has the shape {}; it needs one or more dimensions, and all but the first "
        "must be positive",
        quote(var.name), shape_text(var.shape));
  }
  if (var.lod_level != 0 && var.lod_level != 1) {
    fail_argument("variable {} has lod_level {}; it must be 0 or 1", quote(var.name),
                  var.lod_level);
  }
  if (var.kind != VarKind::kTensor && (var.shape.size() != 2 || !is_float(var.dtype))) {
    fail_argument("variable {} is {}; sparse variables are float32 or float64 [-1, width]",
                  quote(var.name), describe(var));
  }
  if ((var.kind == VarKind::kTable || var.is_parameter) && !var.persistable) {
    fail_argument("variable {} is a table or a parameter, so it must be persistable",
                  quote(var.name));
  }
}

const VarDesc& var_in(const BlockDesc& block, std::string_view name) {
  const auto found = block.vars.find(name);
  if (found == block.vars.end()) fail_argument("the program has no variable {}", quote(name));
  return found->second;
}

void declare_var(BlockDesc& block, VarDesc var) {
  check_var_desc(var);
  const std::string name = var.name;
  if (!block.vars.emplace(name, std::move(var)).second) {
    fail_argument("the program already has a variable {}", quote(name));
  }
}

const OpDesc* writer_of(const BlockDesc& block, std::string_view name) {
  for (auto op = block.ops.rbegin(); op != block.ops.rend(); ++op) {
    for (const auto& [slot, names] : op->outputs) {
      if (std::ranges::count(names, name) != 0) return &*op;
    }
  }
  return nullptr;
}

NameSet written_names(const BlockDesc& block) {
  NameSet written;
  for (const OpDesc& op : block.ops) {
    for (std::string& name : all_outputs(op)) written.insert(std::move(name));
  }
  return written;
}

std::vector<bool> ops_needed(const BlockDesc& block, NameSet targets, const NameSet& given,
                             bool (*is_root)(const BlockDesc&, const OpDesc&)) {
  const auto is_wanted = [&](const std::string& name) {
    return targets.contains(name) && !given.contains(name);
  };
  std::vector<bool> needed(block.ops.size());
  for (size_t i = block.ops.size(); i-- > 0;) {
    const OpDesc& op = block.ops[i];
    needed[i] = (is_root != nullptr && is_root(block, op)) ||
                std::ranges::any_of(all_outputs(op), is_wanted);
    if (!needed[i]) continue;
    for (const std::string& name : all_inputs(op)) targets.insert(name);
  }
  return needed;
}

void keep_ops(BlockDesc& block, const std::vector<bool>& keep) {
  std::vector<OpDesc> all = std::exchange(block.ops, {});
  for (size_t i = 0; i < all.size(); ++i) {
    if (keep[i]) block.ops.push_back(std::move(all[i]));
  }
}

void drop_unused_vars(BlockDesc& block, const NameSet& keep) {
  NameSet used = keep;
  for (const OpDesc& op : block.ops) {
    for (const std::string& name : all_variables(op)) used.insert(name);
  }
  std::erase_if(block.vars, [&](const auto& entry) { return !used.contains(entry.first); });
}

std::string describe(const VarDesc& var) {
  const char* kind = "";
  if (var.kind == VarKind::kTable) kind = "table ";
  if (var.kind == VarKind::kSparseRows) kind = "sparse rows ";
  return fmt::format("{}{}{}{}", kind, dtype_name(var.dtype), shape_text(var.shape),
                     var.lod_level != 0 ? " with offsets" : "");
}

std::vector<std::string> names_of(const std::vector<Variable>& variables) {
  std::vector<std::string> names;
  names.reserve(variables.size());
  for (const Variable& variable : variables) names.push_back(variable.name());
  return names;
}

std::optional<std::string> loss_of(const BlockDesc& block) {
  const auto first = std::ranges::find(block.ops, OpRole::kBackward, &OpDesc::role);
  if (first == block.ops.end()) return std::nullopt;
  for (const auto& [name, var] : block.vars) {
    if (all_outputs(*first) == Names{gradient_name(name)}) return name;
  }
  return std::nullopt;
}

std::optional<std::string> batch_variable(const BlockDesc& block, const std::string& name) {
  NameSet seen;
  for (std::deque<std::string> queue = {name}; !queue.empty(); queue.pop_front()) {
    const VarDesc& var = var_in(block, queue.front());
    if (var.persistable || !seen.insert(var.name).second) continue;
    if (has_any_rows(var.shape)) return var.name;
    if (const OpDesc* writer = writer_of(block, var.name)) {
      std::ranges::copy(all_inputs(*writer), std::back_inserter(queue));
    }
  }
  return std::nullopt;
}

}  // namespace flotilla

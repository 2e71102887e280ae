#include "flotilla/runtime/program/training_pass.h"

#include <algorithm>
#include <deque>

#include "flotilla/runtime/program/derived_names.h"
#include "flotilla/runtime/tensor/shape.h"

namespace flotilla {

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
    if (var.shape[0] == kUnknownDim) return var.name;
    if (const OpDesc* writer = writer_of(block, var.name)) {
      std::ranges::copy(all_inputs(*writer), std::back_inserter(queue));
    }
  }
  return std::nullopt;
}

}  // namespace flotilla

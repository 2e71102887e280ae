// The gradient of a sum of n terms is n copies of one tensor, and what follows them is often n
// times the same work. This pass makes the readers use the original instead.
#include <algorithm>

#include "flotilla/ops/passes/fusion.h"
#include "flotilla/ops/passes/variable_uses.h"
#include "flotilla/runtime/registry/op_registry.h"

namespace flotilla {

void drop_repeated_sums(BlockDesc& block) {
  VariableUses uses(block);
  const auto is_fixed = [&](const std::string& name) { return uses.is_fixed(name); };
  // The block's owner may look up by name what a fetch reads, or what no op reads.
  const auto has_only_plain_readers = [&](const std::string& name) {
    return !uses.readers(name).empty() && std::ranges::none_of(uses.readers(name), [&](size_t at) {
      return op_registry().find(block.ops[at].type).has_side_effect;
    });
  };
  std::map<std::string, std::string> originals;
  std::map<Names, std::string> sums;
  std::vector<OpDesc> kept;
  for (OpDesc op : block.ops) {
    for (auto& [slot, names] : op.inputs) {
      for (std::string& name : names) {
        if (const auto found = originals.find(name); found != originals.end()) name = found->second;
      }
    }
    if (op.type == "sum" && std::ranges::all_of(all_variables(op), is_fixed)) {
      const Names& terms = names_in(op.inputs, "X");
      const std::string& out = name_in(op.outputs, "Out");
      const std::string& first =
          terms.size() == 1 ? terms[0] : sums.emplace(terms, out).first->second;
      if (first != out && describe(var_in(block, first)) == describe(var_in(block, out)) &&
          has_only_plain_readers(out)) {
        originals[out] = first;
        continue;
      }
    }
    kept.push_back(std::move(op));
  }
  block.ops = std::move(kept);
}

}  // namespace flotilla

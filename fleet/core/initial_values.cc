#include "flotilla/fleet/core/initial_values.h"

#include <algorithm>

#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/executor.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {

// `add_table_state` only adds to its table, so it can safely run again.
void complete_startup(const Program& startup, const Scope& scope) {
  const Program rest = startup.clone();
  std::erase_if(ProgramAccess::edit(rest).blocks.front().ops, [&](const OpDesc& op) {
    return std::ranges::any_of(all_outputs(op), [&](const std::string& name) {
      const std::shared_ptr<Value> value = ScopeAccess::find(scope, name);
      return value && (value->table || value->tensor.defined()) && op.type != "add_table_state";
    });
  });
  Executor(CPUPlace(), scope).run(rest);
}

NameSet variables_that_were_set(const Program& startup, const Scope& scope,
                                const NameSet& candidates) {
  NameSet were_set;
  NameSet tensors;
  for (const std::string& name : candidates) {
    const std::shared_ptr<Value> value = ScopeAccess::find(scope, name);
    if (value && value->table && value->table->size() != 0) were_set.insert(name);
    if (value && value->tensor.defined()) tensors.insert(name);
  }
  const Program initializers = startup.clone();
  BlockDesc& block = ProgramAccess::edit(initializers).blocks.front();
  keep_ops(block, ops_needed(block, tensors));
  const Scope initial;
  Executor(CPUPlace(), initial).run(initializers);
  for (const std::string& name : tensors) {
    if (!initial.has(name) || !have_same_bits(scope.get(name), initial.get(name)))
      were_set.insert(name);
  }
  return were_set;
}

void hand_over(const std::string& name, const Scope& scope, ScopeBinding& binding) {
  const std::shared_ptr<SparseTable> table = ScopeAccess::find(scope, name)->table;
  if (!table) return binding.set(name, scope.get(name));
  for (int shard = 0; shard < kShardCount; ++shard) {
    for_each_page(*table, shard, TableContents::kWeights, [&](const TablePage& page) {
      if (page.rows.ids.size() != 0) binding.set_rows(name, page.rows.ids, page.rows.values);
    });
  }
}

}  // namespace flotilla

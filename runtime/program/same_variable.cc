#include "flotilla/runtime/program/same_variable.h"

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/program/program_desc.h"

namespace flotilla {
namespace {

// Returns the block as the layers built it, if it was rewritten since and had this variable then.
const BlockDesc& defining_block(const Program& program, const std::string& name) {
  const std::shared_ptr<const BlockDesc>& source = ProgramAccess::read(program).source_block;
  return source && source->vars.contains(name) ? *source : global_block_of(program);
}

// Returns the ops that compute the variable from inputs and stored values.
std::vector<OpDesc> definition_of(const Program& program, const std::string& name) {
  const BlockDesc& block = defining_block(program, name);
  NameSet stored;
  for (const auto& [other, var] : block.vars) {
    if (var.persistable) stored.insert(other);
  }
  const std::vector<bool> needed = ops_needed(block, {name}, stored);
  std::vector<OpDesc> ops;
  for (size_t i = 0; i < needed.size(); ++i) {
    if (needed[i]) ops.emplace_back(block.ops[i]).attrs.erase("is_test");
  }
  return ops;
}

}  // namespace

void expect_variables_of(const Program& program, const std::vector<Variable>& variables) {
  for (const Variable& variable : variables) {
    const std::string& name = variable.name();
    if (variable.program() == program || !program.global_block().has_var(name)) continue;
    if (definition_of(program, name) == definition_of(variable.program(), name)) continue;
    fail_argument("{} is another program's variable; in this program that name is something else",
                  quote(name));
  }
}

}  // namespace flotilla

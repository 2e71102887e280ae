#include "flotilla/trainer/persistables.h"

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/trainer/parameters/scope_binding.h"
#include "flotilla/trainer/saving/saved_file.h"

namespace flotilla {

void save_persistables(const std::filesystem::path& folder, const Program& program,
                       const Scope& scope) {
  if (ScopeBinding::of(scope)) {
    fail(ErrorCode::kFailedPrecondition,
         "the servers hold this scope's optimizer state; save it with the Fleet's "
         "save_persistables");
  }
  SavedVariables variables;
  variables.add(program, scope);
  save_training_state(folder, variables);
}

void load_persistables(const std::filesystem::path& folder, const Program& program,
                       const Scope& scope) {
  if (ScopeBinding::of(scope)) {
    fail(ErrorCode::kFailedPrecondition,
         "the servers hold this scope's parameters; load them with init_server(folder)");
  }
  load_saved_values(folder, {whole_placement(global_block_of(program)), scope});
}

}  // namespace flotilla

#include "flotilla/trainer/persistables.h"

#include "flotilla/trainer/parameters/session.h"
#include "flotilla/trainer/saving/variable_records.h"

namespace flotilla {

void save_persistables(const std::filesystem::path& folder, const Program& program,
                       const Scope& scope) {
  if (RemoteScope::of(scope)) {
    fail(ErrorCode::kFailedPrecondition,
         "the servers hold this scope's optimizer state; save it with the Fleet's "
         "save_persistables");
  }
  save_variables(folder, {{program, scope}});
}

void load_persistables(const std::filesystem::path& folder, const Program& program,
                       const Scope& scope) {
  if (RemoteScope::of(scope)) {
    fail(ErrorCode::kFailedPrecondition,
         "the servers hold this scope's parameters; load them with init_server(folder)");
  }
  load_variables(folder, {held_whole(global_block_of(program)), scope});
}

}  // namespace flotilla

#include "flotilla/fleet/transpiler/transpiler.h"

#include "flotilla/fleet/transpiler/slicing.h"
#include "flotilla/runtime/hash.h"
#include "flotilla/runtime/shape.h"
#include "flotilla/runtime/shape_context.h"

namespace flotilla {

uint64_t fingerprint_of(const ProgramPair& local) {
  return hash_text(local.main.serialize(), hash_text(local.startup.serialize()));
}

Placement placement_for(const ProgramPair& local, int server_count) {
  std::vector<VarDesc> parameters;
  for (const auto& [name, var] : global_block_of(local.main).vars) {
    if (!var.is_parameter) continue;
    expect_var(var.kind == VarKind::kTable || element_count(var.shape) > 0, var,
               "of a known size to be held by servers");
    if (writer_of(global_block_of(local.startup), name) == nullptr) {
      fail_argument("the startup program does not initialise {}", quote(name));
    }
    parameters.push_back(var);
  }
  return place_parameters(parameters, server_count);
}

}  // namespace flotilla

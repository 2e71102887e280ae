#include "flotilla/trainer/parameters/scope_binding.h"

#include "flotilla/runtime/base/fail.h"
#include "flotilla/trainer/parameters/in_process_service.h"

namespace flotilla {

const PlacedParameter& ScopeBinding::placed(std::string_view name,
                                            std::optional<VarKind> kind) const {
  const auto found = placement.find(name);
  if (found == placement.end() || (kind && found->second.var.kind != kind)) {
    fail_argument(
        "{} is not a parameter of this scope; run each program in the scope that minimize was "
        "given for it",
        quote(name));
  }
  return found->second;
}

std::shared_ptr<ParameterService> service_of(const Scope& scope) {
  if (const std::shared_ptr<ScopeBinding> binding = ScopeBinding::of(scope))
    return binding->service;
  return make_in_process_service({{}, scope});
}

HeldVariable find_held_variable(const Scope& scope, const VarDesc& var) {
  const std::shared_ptr<ScopeBinding> binding = ScopeBinding::of(scope);
  if (binding && binding->placement.contains(var.name))
    return {binding->service, binding->placed(var.name, var.kind)};
  return {make_in_process_service({{}, scope}), placed_whole(var)};
}

}  // namespace flotilla

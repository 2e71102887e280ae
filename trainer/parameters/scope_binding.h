// How code that has only a scope finds the scope's ParameterService.
#pragma once

#include "flotilla/trainer/parameters/parameter_service.h"

namespace flotilla {

// Says that a service holds some of a scope's variables outside it. Between init_worker and
// stop_worker, it is a resource of each of a trainer's scopes that has such variables.
struct ScopeBinding final : ExternalVariables {
  // Returns null if the scope holds all its own variables.
  static std::shared_ptr<ScopeBinding> of(const Scope& scope) {
    return std::static_pointer_cast<ScopeBinding>(find_resource<ExternalVariables>(scope));
  }

  bool holds(std::string_view name) const override { return placement.contains(name); }
  void set(std::string_view name, const Tensor& value) override;
  void set_rows(std::string_view name, const Tensor& ids, const Tensor& rows) override;
  Tensor get_rows(std::string_view name, const Tensor& ids) override;
  int64_t table_size(std::string_view name) override;

  // Throws if the service holds nothing of this name and kind for the scope.
  const PlacedParameter& placed(std::string_view name, std::optional<VarKind> kind = {}) const;

  std::shared_ptr<ParameterService> service;
  Placement placement;  // It has only the variables that the scope's own programs use.
};

// Returns the service that is bound to the scope, or else one for the scope's own values.
std::shared_ptr<ParameterService> service_of(const Scope& scope);

// A variable, with the service through which it is read.
struct HeldVariable {
  std::shared_ptr<ParameterService> service;
  PlacedParameter placed;
};

// Finds any of the scope's persistable variables, even one that the trainer holds itself.
HeldVariable find_held_variable(const Scope& scope, const VarDesc& var);

}  // namespace flotilla

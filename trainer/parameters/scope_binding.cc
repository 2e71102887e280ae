#include "flotilla/trainer/parameters/scope_binding.h"

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/trainer/parameters/in_process_service.h"

namespace flotilla {
namespace {

const PlacedParameter& placed_table(const ScopeBinding& binding, std::string_view name) {
  const PlacedParameter& table = binding.placed(name);
  if (table.var.kind != VarKind::kTable)
    fail_argument("the scope has no table named {}", quote(name));
  return table;
}

}  // namespace

void ScopeBinding::set(std::string_view name, const Tensor& value) {
  const PlacedParameter& variable = placed(name);
  if (variable.var.kind == VarKind::kTable)
    fail_argument("{} is a sparse table; set its rows with set_rows", quote(name));
  expect_tensor(value, variable.var.dtype, variable.var.shape, "the value for " + quote(name));
  service->assign(variable, {.tensor = on_host(value), .rows = {}, .table = {}});
}

void ScopeBinding::set_rows(std::string_view name, const Tensor& ids, const Tensor& rows) {
  const PlacedParameter& table = placed_table(*this, name);
  check_page({.rows = {ids, rows}}, table.var.dtype, table.var.shape[1]);
  service->assign(table, {.tensor = {}, .rows = {ids, rows}, .table = {}});
}

Tensor ScopeBinding::get_rows(std::string_view name, const Tensor& ids) {
  Tensor rows;
  const RowsRead read{&placed_table(*this, name), &ids, &rows, /*absent_is_zero=*/true};
  service->read(std::nullopt, {}, {&read, 1});
  return rows;
}

int64_t ScopeBinding::table_size(std::string_view name) {
  return service->table_size(placed_table(*this, name).var.name);
}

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

// The run-time storage of a variable, and how the executor finds it in a Scope.
#pragma once

#include <memory>
#include <string>

#include "flotilla/runtime/scope.h"
#include "flotilla/runtime/sparse_rows.h"
#include "flotilla/runtime/sparse_table.h"

namespace flotilla {

// Something other than numbers that ops reach through a scope, such as a connection.
class Resource {
 public:
  virtual ~Resource() = default;
};

// One member is in use, by the variable's kind. Prepared kernels keep references to the members.
struct Value {
  Tensor tensor;
  SparseRows rows;
  std::unique_ptr<SparseTable> table;
  std::shared_ptr<Resource> resource;
};

struct ScopeAccess {
  // Looks in the scope and its ancestors. Null if there is none.
  static std::shared_ptr<Value> find(const Scope& scope, std::string_view name);

  // The same, but it creates the value in the scope if there is none.
  static std::shared_ptr<Value> find_or_create(const Scope& scope, const std::string& name);

  // Looks in the scope alone, and creates the value if there is none.
  static std::shared_ptr<Value> local(const Scope& scope, const std::string& name);

  // Makes the name, in the scope alone, stand for this very value.
  static void bind(const Scope& scope, const std::string& name, std::shared_ptr<Value> value);

  // Changes whenever a name is added to or erased from the scope or an ancestor.
  static uint64_t generation(const Scope& scope);
};

// The resource of this name and type, or null.
template <typename T>
std::shared_ptr<T> find_resource(const Scope& scope, std::string_view name) {
  const std::shared_ptr<Value> value = ScopeAccess::find(scope, name);
  return value ? std::dynamic_pointer_cast<T>(value->resource) : nullptr;
}

// The table of this name. Throws if there is none.
SparseTable& table_in(const Scope& scope, std::string_view name);

}  // namespace flotilla

// The run-time storage of a variable, and how the executor finds it in a Scope.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <typeindex>

#include "flotilla/runtime/scope.h"
#include "flotilla/runtime/table/sparse_rows.h"

namespace flotilla {

class SparseTable;

// The value of one variable. The variable's kind says which member is in use. Scopes and prepared
// blocks share its ownership, and kernels keep references to its members. It has no lock.
struct Value {
  Tensor tensor;
  SparseRows rows;
  std::shared_ptr<SparseTable> table;
};

// What the library does to a Scope beyond its public interface. Any thread may call these.
struct ScopeAccess {
  // Looks in the scope and its ancestors. Returns null if the name is in none of them.
  static std::shared_ptr<Value> find(const Scope& scope, std::string_view name);

  // Looks in the scope and its ancestors, and creates the value in the scope if there is none.
  static std::shared_ptr<Value> find_or_create(const Scope& scope, const std::string& name);

  // Looks in the scope alone, and creates the value if there is none.
  static std::shared_ptr<Value> local(const Scope& scope, const std::string& name);

  // Makes the name, in the scope alone, stand for this very value.
  static void bind(const Scope& scope, const std::string& name, std::shared_ptr<Value> value);

  // Changes whenever the scope or an ancestor gains or loses a name or a resource.
  static uint64_t generation(const Scope& scope);

  // These serve `find_resource`, `attach_resource` and `detach_resource`, which callers should use.
  static std::shared_ptr<void> resource(const Scope& scope, std::type_index type);
  static void set_resource(const Scope& scope, std::type_index type, std::shared_ptr<void> object);
};

// A resource is an object other than numbers that ops reach through their scope, such as a
// connection. A scope holds at most one of each type, and sees those of its ancestors.
template <typename T>
std::shared_ptr<T> find_resource(const Scope& scope) {
  return std::static_pointer_cast<T>(ScopeAccess::resource(scope, typeid(T)));
}

// Replaces the scope's own resource of this type. Programs that were prepared in the scope are
// prepared again, so no kernel keeps the old one.
template <typename T>
void attach_resource(const Scope& scope, std::shared_ptr<T> resource) {
  ScopeAccess::set_resource(scope, typeid(T), std::move(resource));
}

template <typename T>
void detach_resource(const Scope& scope) {
  ScopeAccess::set_resource(scope, typeid(T), nullptr);
}

// A resource that stands in for those of a scope's variables that are held elsewhere. Scope's
// public methods pass their calls on to it. Ids are int64[n].
class ExternalVariables {
 public:
  virtual ~ExternalVariables() = default;

  virtual bool holds(std::string_view name) const = 0;
  virtual void set(std::string_view name, const Tensor& value) = 0;
  virtual void set_rows(std::string_view name, const Tensor& ids, const Tensor& rows) = 0;
  virtual Tensor get_rows(std::string_view name, const Tensor& ids) = 0;
  virtual int64_t table_size(std::string_view name) = 0;
};

// Returns the table of this name, or throws if the scope has none.
SparseTable& table_in(const Scope& scope, std::string_view name);

}  // namespace flotilla

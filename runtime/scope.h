#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "flotilla/runtime/table_options.h"
#include "flotilla/runtime/tensor.h"

namespace flotilla {

// Holds the values of persistable variables, such as parameters, between runs.
//
// A Scope is a handle: copies refer to the same values. A child sees its ancestors' variables and
// keeps them alive. Do not read or set a variable while another thread's run is writing it.
class Scope {
 public:
  // A new, empty scope with no parent.
  Scope();

  Scope new_scope() const;

  // These look in this scope and then in its ancestors.
  bool has(std::string_view name) const;
  Tensor get(std::string_view name) const;
  int64_t table_size(std::string_view name) const;
  void shrink_table(std::string_view name, const ShrinkOptions& options);

  // These act on this scope alone, so `set` may hide an ancestor's variable.
  void set(const std::string& name, Tensor tensor);
  void erase(std::string_view name);
  std::vector<std::string> local_names() const;

  bool operator==(const Scope&) const = default;

 private:
  friend struct ScopeAccess;
  struct State;

  std::shared_ptr<State> state_;
};

}  // namespace flotilla

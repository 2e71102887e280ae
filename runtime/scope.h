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
// A Scope is a handle: copies refer to the same values. A child scope sees the variables of its
// ancestors, and keeps them alive. Do not read or set a variable while a run on another thread is
// writing it.
class Scope {
 public:
  // Makes an empty scope with no parent.
  Scope();

  // Returns a new, empty child of this scope.
  Scope new_scope() const;

  // The next six look for the name in this scope, and then in its ancestors.

  bool has(std::string_view name) const;

  // Returns a tensor's value, in host memory. Throws if there is no tensor of this name.
  Tensor get(std::string_view name) const;

  // Returns the number of rows in a table. Throws if there is no table of this name.
  int64_t table_size(std::string_view name) const;

  // Drops a table's stale or rare rows. Throws if there is no table of this name.
  void shrink_table(std::string_view name, const ShrinkOptions& options);

  // Returns a table's rows for the n int64 ids, as [n, width]. An id with no row reads as zeros.
  Tensor get_rows(std::string_view name, const Tensor& ids) const;

  // Gives each id the row at its position in `rows`, whatever the table's limits would admit. This
  // is how pretrained vectors get in. The optimizer's state stays as it is.
  void set_rows(std::string_view name, const Tensor& ids, const Tensor& rows);

  // The next three act on this scope alone, so `set` may hide a variable of an ancestor.
  //
  // On a trainer, `set` and `set_rows` reach the servers, at once or else at init_worker. In sync
  // mode, either every trainer makes the same call, or barrier_worker follows before the next step.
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

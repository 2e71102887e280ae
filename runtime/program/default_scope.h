#pragma once

#include <optional>
#include <thread>

#include "flotilla/runtime/defaults.h"

namespace flotilla {

// The scope of an executor's runs: the one that it was given, or else the global one at each run.
// Another thread has a global scope of its own, which the executor's user has probably never
// filled. So there, unless a ScopeGuard is in force, it is the global scope in which the executor
// was made.
class DefaultScope {
 public:
  explicit DefaultScope(const std::optional<Scope>& given)
      : is_given_(given.has_value()), first_(given.value_or(global_scope())) {}

  Scope current() const;

 private:
  bool is_given_;
  Scope first_;
  std::thread::id maker_ = std::this_thread::get_id();
};

}  // namespace flotilla

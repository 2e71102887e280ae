// Names for what layers and optimizers keep in a scope. Programs that run in one scope share all
// that has the same name, so these are numbered across programs, as UniqueNameGuard describes.
#pragma once

#include <atomic>
#include <map>
#include <string>

#include "flotilla/runtime/base/mutex.h"
#include "flotilla/runtime/program.h"

namespace flotilla {

// One series of names. It is thread-safe.
class StoredNames {
 public:
  using Counters = std::map<std::string, int64_t>;

  // Returns the series of this thread's UniqueNameGuard, or else that of its global scope.
  static std::shared_ptr<StoredNames> current();

  explicit StoredNames(bool is_deliberate) : id_(is_deliberate ? 0 : next_id()) {}

  // Makes the program's next unique_name for this prefix one that is new in the series too.
  void reserve(const Program& program, const std::string& prefix);

  Counters counters() const;
  void set_counters(Counters counters);

  // Tells series apart. It is 0 under a UniqueNameGuard, where names are meant to repeat.
  uint64_t id() const { return id_; }

 private:
  static uint64_t next_id();

  const uint64_t id_;
  mutable Mutex mutex_;
  Counters counters_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace flotilla

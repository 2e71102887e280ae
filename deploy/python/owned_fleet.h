#pragma once

#include <memory>

#include "flotilla/deploy/python/blocking.h"

namespace flotilla::python {

// The Fleet of a Python object, with the handling of SIGTERM that Python cannot do: its handlers
// would not run while a server serves.
class OwnedFleet {
 public:
  OwnedFleet() = default;
  OwnedFleet(const OwnedFleet&) = delete;
  OwnedFleet& operator=(const OwnedFleet&) = delete;
  ~OwnedFleet();

  Fleet& get() const { return *fleet_; }

  // SIGTERM asks for a last checkpoint between these two calls, unless it has a handler already.
  void begin_preempting();
  void end_preempting();

 private:
  std::unique_ptr<Fleet> fleet_ = std::make_unique<Fleet>();
};

}  // namespace flotilla::python

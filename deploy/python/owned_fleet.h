#pragma once

#include <memory>

#include "flotilla/deploy/python/blocking.h"

namespace flotilla::python {

// The Fleet of a Python object, with the handling of SIGTERM that Python cannot do: its handlers
// would not run while a server serves.
class OwnedFleet {
 public:
  OwnedFleet() = default;
  explicit OwnedFleet(Fleet& slice) : fleet_(slice.shared_from_this()), is_slice_(true) {}
  OwnedFleet(const OwnedFleet&) = delete;
  OwnedFleet& operator=(const OwnedFleet&) = delete;
  ~OwnedFleet();

  Fleet& get() const { return *fleet_; }

  // SIGTERM asks for a last checkpoint between these two calls, unless it has a handler already.
  void begin_preempting();
  void end_preempting();

 private:
  std::shared_ptr<Fleet> fleet_ = std::make_shared<Fleet>();
  bool is_slice_ = false;  // The signal is for the Fleet of the whole process.
};

}  // namespace flotilla::python

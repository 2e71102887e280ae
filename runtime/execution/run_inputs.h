#pragma once

#include <memory>
#include <vector>

#include "flotilla/runtime/program/value.h"

namespace flotilla {

// Puts what a block takes from outside on the side where its ops expect it. The scope may hold a
// tensor wherever its last writer left it.
class RunInputs {
 public:
  // For what the block changes, or has to itself. It is moved.
  void move(Value& value, DeviceMemory* home) { moved_.emplace_back(&value, home); }

  // For a stored tensor that the block only reads, and other threads may be reading too. The result
  // stands in for it during a run. A copy from the other side is kept until the original changes.
  std::shared_ptr<Value> borrow(std::shared_ptr<const Value> original, DeviceMemory* home);

  void begin_run();

  // Lets go of the originals, which could not otherwise be updated in place.
  void end_run();

 private:
  struct Loan {
    std::shared_ptr<const Value> original;
    DeviceMemory* home;
    std::shared_ptr<Value> stand_in;
    // What the stand-in is a copy of. While this shares it, that memory cannot be written.
    Tensor copied = {};
  };

  std::vector<std::pair<Value*, DeviceMemory*>> moved_;
  std::vector<Loan> loans_;
};

}  // namespace flotilla

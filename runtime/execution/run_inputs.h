#pragma once

#include <memory>
#include <vector>

#include "flotilla/runtime/program/value.h"

namespace flotilla {

// Before each run, puts the values that a block takes from outside where its ops expect them: on
// the host or on a device. The scope holds a tensor wherever its last writer left it. The
// PreparedBlock owns it, and it has no lock.
class RunInputs {
 public:
  // Adds a value that the block changes, or has to itself. Each run moves it to `device`. The value
  // must outlive this object.
  void add_writable(Value& value, DeviceMemory* device) { writable_.emplace_back(&value, device); }

  // Adds a stored tensor that the block only reads, and that other threads may be reading too.
  // Returns the value that the kernels must read instead. If the original is not on `device`, it is
  // copied there, and the copy is kept until the original changes.
  std::shared_ptr<Value> add_read_only(std::shared_ptr<const Value> original, DeviceMemory* device);

  void begin_run();

  // Stops sharing the originals' memory, which could not otherwise be updated in place.
  void end_run();

 private:
  struct ReadOnlyInput {
    std::shared_ptr<const Value> original;
    DeviceMemory* device;
    std::shared_ptr<Value> local;  // What the kernels read.
    // The tensor that `local` is a copy of, if it needed a copy. While this shares the original's
    // memory, a writer must take new memory, which is how a change shows.
    Tensor copied_from = {};
  };

  std::vector<std::pair<Value*, DeviceMemory*>> writable_;
  std::vector<ReadOnlyInput> read_only_;
};

}  // namespace flotilla

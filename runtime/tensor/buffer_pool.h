// Tensor memory. Freed buffers are kept for reuse, so a steady step asks the system for none.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace flotilla {

struct Buffer {
  std::shared_ptr<std::byte> memory;  // Aligned to a cache line, and not initialised.
  size_t capacity = 0;
};

// Four sizes for each power of two: at most a fifth is wasted, and batches of nearly equal size
// share buffers.
size_t size_class(size_t bytes);

// At least `bytes` of memory. Thread-safe.
Buffer take_buffer(size_t bytes);

// How many buffers the process has had to ask the system for.
int64_t system_allocation_count();

}  // namespace flotilla

#pragma once

#include <cstddef>
#include <cstring>

namespace flotilla {

// Does what memcpy does, for a loop over many short rows. An id, a single weight and a row of 8 or
// 16 floats each take a few moves, which cost less than the call would.
inline void copy_row(std::byte* to, const std::byte* from, size_t bytes) {
  if (bytes == 64) {
    std::memcpy(to, from, 64);
  } else if (bytes == 32) {
    std::memcpy(to, from, 32);
  } else if (bytes == 8) {
    std::memcpy(to, from, 8);
  } else if (bytes == 4) {
    std::memcpy(to, from, 4);
  } else {
    std::memcpy(to, from, bytes);
  }
}

}  // namespace flotilla

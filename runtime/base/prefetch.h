#pragma once

namespace flotilla {

// Starts to bring the cache line of this address into the cache. Use it in place of the builtin:
// g++ takes a function or a loop that only prefetches to have no effect, and deletes it.
inline void prefetch_line(const void* address) {
  __builtin_prefetch(address);
  asm volatile("");
}

}  // namespace flotilla

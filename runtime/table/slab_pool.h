#pragma once

#include <vector>

#include "flotilla/runtime/tensor/host_memory.h"

namespace flotilla {

// Hands out slabs of one size, each aligned to a cache line, from chunks that grow large enough for
// huge pages. It owns all its memory, and keeps it until it is destroyed. It has no lock.
class SlabPool {
 public:
  explicit SlabPool(size_t slab_bytes = 0);

  std::byte* take();
  void give_back(std::byte* slab) { idle_.push_back(slab); }

 private:
  size_t slab_bytes_;
  size_t total_bytes_ = 0;
  std::vector<AlignedMemory> chunks_;
  std::vector<std::byte*> idle_;  // The last is taken first.
};

}  // namespace flotilla

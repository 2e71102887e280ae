#pragma once

#include <vector>

#include "flotilla/runtime/tensor/aligned_memory.h"

namespace flotilla {

// Hands out equal slabs, each on a cache line, from chunks that are large enough for huge pages. It
// keeps all its memory until it is destroyed.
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

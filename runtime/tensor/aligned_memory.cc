#include "flotilla/runtime/tensor/aligned_memory.h"

#include <sys/mman.h>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {

AlignedMemory allocate_aligned(size_t bytes) {
  constexpr size_t kHugePageBytes = size_t{2} << 20;
  const bool is_large = bytes >= kHugePageBytes;
  void* memory = nullptr;
  if (posix_memalign(&memory, is_large ? kHugePageBytes : kCacheLineBytes, bytes) != 0)
    fail(ErrorCode::kOutOfMemory, "cannot allocate {} bytes", bytes);
  if (is_large) madvise(memory, bytes, MADV_HUGEPAGE);
  return AlignedMemory(static_cast<std::byte*>(memory));
}

}  // namespace flotilla

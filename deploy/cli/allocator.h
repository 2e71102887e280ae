#pragma once

#include <malloc.h>

namespace flotilla {

// gRPC frees its buffers after each message. Handing them back to the system every time would cost
// more than the copying does.
inline void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
}

}  // namespace flotilla

#pragma once

#include <array>
#include <map>
#include <mutex>
#include <vector>

#include "flotilla/runtime/device/driver.h"
#include "flotilla/runtime/tensor/buffer_pool.h"

namespace flotilla {

// Keeps a device's freed buffers for reuse, since the driver is slow to make one and waits for the
// device to free one. Thread-safe, and it must outlive its buffers.
class MemoryCache {
 public:
  // A buffer is freed when its last use has been queued, and not done. What may follow at once
  // depends on who writes it first.
  enum class Use {
    kResult,      // The compute queue, which comes after its own earlier work.
    kUploaded,    // The upload queue, which would overtake that. So it rests for two runs.
    kToUpload,    // The host, which would overtake a copy. Likewise.
    kDownloaded,  // The download queue. It is not freed before that has finished.
  };

  explicit MemoryCache(Driver& driver) : driver_(driver) {}

  // Throws kOutOfMemory if there is no room even without the idle buffers.
  Buffer take(Use use, size_t bytes);

  // Ends the rest of what was freed before the previous call. It blocks only if the device is still
  // that far behind.
  void begin_run();

 private:
  struct Block {
    Use use;
    size_t capacity;
    std::byte* address;
  };

  Block find_or_allocate(Use use, size_t capacity);
  void give_back(const Block& block);
  void make_idle(std::vector<Block>& blocks);
  void release_idle();

  Driver& driver_;
  std::mutex mutex_;  // Guards the rest.
  std::map<std::pair<Use, size_t>, std::vector<std::byte*>> idle_;
  std::array<std::vector<Block>, Driver::kMarks> resting_;  // By the mark that will follow them.
  int next_mark_ = 0;
  size_t device_bytes_ = 0;
};

}  // namespace flotilla

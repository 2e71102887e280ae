#pragma once

#include <array>
#include <future>
#include <memory>

#include "flotilla/runtime/os/file.h"

namespace flotilla {

// A PendingFile that is written in large blocks. One block goes to the disk, on another thread,
// while the next is filled. Only one thread may use it.
class BufferedFile {
 public:
  // A file that nobody will read soon is quicker to write past the system's cache, and then pushes
  // nothing else out of it.
  enum class Cache { kUse, kBypass };

  BufferedFile(const std::filesystem::path& path, PendingFile::Folders above, Cache cache);

  void write(std::span<const std::byte> bytes);
  void commit();

 private:
  static constexpr size_t kAlignment = 4096;
  static constexpr size_t kBlockBytes = 2 << 20;
  struct alignas(kAlignment) Block {
    std::array<std::byte, kBlockBytes> bytes;
  };

  void start_block();
  void finish_block();
  void set_direct(bool is_direct) const;

  PendingFile file_;
  Cache cache_;
  std::unique_ptr<Block> filling_ = std::make_unique_for_overwrite<Block>();
  size_t filled_ = 0;
  std::unique_ptr<Block> leaving_;
  std::future<void> written_;  // It comes last, so that its thread ends before the rest goes.
};

}  // namespace flotilla

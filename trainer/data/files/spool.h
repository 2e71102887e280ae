// Temporary storage for data that must be read again, or from the middle, and that its source can
// only give from the start.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "flotilla/runtime/base/prefetch.h"
#include "flotilla/runtime/os/file.h"
#include "flotilla/runtime/tensor/host_memory.h"

namespace flotilla {

// A run of the bytes of an open file. Any thread may read it.
struct Extent {
  static Extent of_whole(File file);

  // Fills `buffer` from position `at` of the run, unless that ends first. Returns the bytes read.
  size_t read_at(uint64_t at, std::span<char> buffer) const;

  std::shared_ptr<const File> file = {};
  uint64_t offset = 0;
  uint64_t size = 0;
};

// Asks the processor to bring the first bytes of a row into its cache.
inline void prefetch_start(std::string_view bytes) {
  constexpr size_t kMostBytes = 512;
  for (size_t at = 0; at < std::min(bytes.size(), kMostBytes); at += kCacheLineBytes)
    prefetch_line(&bytes[at]);
}

// Reads records of known sizes from an extent, through a small buffer. Only one thread may use it.
class ExtentReader {
 public:
  explicit ExtentReader(Extent extent) : extent_(std::move(extent)) {}

  bool is_at_end() const { return offset_ >= extent_.size; }

  void seek(uint64_t offset) {
    if (std::exchange(offset_, offset) != offset) unread_ = {};
  }

  // Returns the next bytes, which are valid until the next call. Throws if there are too few.
  std::string_view take(size_t size) {
    if (unread_.size() < size) refill(size);
    offset_ += size;
    // A shuffle takes a row from each of many readers in turn, whose buffers do not all fit in the
    // cache. So the next row is asked for a whole turn early.
    prefetch_start(unread_.substr(size, size));
    return std::exchange(unread_, unread_.substr(size)).substr(0, size);
  }

 private:
  void refill(size_t size);

  Extent extent_;
  uint64_t offset_ = 0;  // Where `unread_` starts.
  std::vector<char> buffer_;
  std::string_view unread_;
};

// Makes a nameless file in TMPDIR. If that is unset, the file is in the first of /var/tmp, /tmp and
// the working folder that can be written to, because /tmp is often kept in memory.
File make_spool_file();

// A temporary file that is written at its end. Only one thread may use it.
class Spool {
 public:
  uint64_t size() const { return written_ + pending_.size(); }
  void append(std::string_view bytes);

  // Returns the bytes from `offset` to the present end. They outlive the spool.
  Extent from(uint64_t offset);

 private:
  void flush();
  void write(std::string_view bytes);

  std::shared_ptr<const File> file_;  // It is made when it is first needed.
  uint64_t written_ = 0;
  std::string pending_;
};

}  // namespace flotilla

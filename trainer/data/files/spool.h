// Temporary storage for data that must be read again, or from the middle, and that its source can
// only give from the start.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "flotilla/runtime/os/file.h"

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

  std::shared_ptr<const File> file_;  // It is made when it is first needed.
  uint64_t written_ = 0;
  std::string pending_;
};

}  // namespace flotilla

#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "flotilla/trainer/data/files/spool.h"

namespace flotilla {

// Gives some bytes once, from the first to the last. Only one thread may use it.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  // Returns how many bytes it read, which is 0 only at a proper end.
  size_t read(std::span<char> buffer);

  // Returns the next `count` bytes, or as many as there are, without consuming them.
  std::string_view peek(size_t count);

  // Appends all the bytes that are left.
  void copy_to(Spool& spool);

  // Returns where the bytes lie, if they lie in a file just as they are.
  virtual std::optional<Extent> extent() const { return std::nullopt; }

  // Returns the bytes in a form that can be read in any order, which may take a temporary copy.
  // Call it instead of `read`.
  Extent whole();

 private:
  virtual size_t read_more(std::span<char> buffer) = 0;

  std::string peeked_;
};

}  // namespace flotilla

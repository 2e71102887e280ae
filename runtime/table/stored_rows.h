#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace flotilla {

// A table's weights that stay where they are stored, such as in a mapped file. They never change,
// so any number of threads may read them.
class StoredRows {
 public:
  virtual ~StoredRows() = default;

  // Writes the weights of each id in turn to `out`, and zeros for an id that has no row.
  virtual void read(std::span<const int64_t> ids, std::byte* out) const = 0;

  virtual bool contains(int64_t id) const = 0;
};

}  // namespace flotilla

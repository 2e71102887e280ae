// Reads and writes Paddle's tensor files. Such a file holds one or more tensors, with no names and
// no checksum. Each tensor is stored as:
//
//   uint32  the version, 0
//   uint64  the number of levels of offsets, and then each level's size in bytes and its bytes
//   uint32  another version, 0
//   uint32  the length of the description, and then the description, a TensorType message
//           the elements
#pragma once

#include <filesystem>

#include "flotilla/runtime/os/file.h"
#include "flotilla/runtime/tensor.h"

namespace flotilla::paddle {

// The location of one tensor in a file, which was long enough for it when it was listed. Each read
// opens the file anew, so several threads may read at once.
struct StoredTensor {
  // Reads `count` rows, starting at the row `first`, and nothing else.
  Tensor rows(int64_t first, int64_t count) const;
  Tensor whole() const { return rows(0, shape.front()); }

  std::filesystem::path path;
  DataType dtype;
  Shape shape;
  uint64_t offset;  // Where in the file the elements start.
};

// Locates a file's tensors without reading their elements. Throws kBadData unless the file consists
// of exactly `count` tensors.
std::vector<StoredTensor> list_tensors(const std::filesystem::path& path, size_t count);

// Returns whether `path` is a regular file that begins as a stored parameter does.
bool is_tensor_file(const std::filesystem::path& path);

// Writes all that precedes a parameter's elements. The caller then writes the elements.
void write_tensor_head(DataType dtype, const Shape& shape, const PendingFile& file);

}  // namespace flotilla::paddle

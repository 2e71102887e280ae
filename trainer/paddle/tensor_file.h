// Paddle's tensor files, which hold one or more tensors with no names and no checksum.
#pragma once

#include <filesystem>

#include "flotilla/runtime/os/file.h"
#include "flotilla/runtime/tensor.h"

namespace flotilla::paddle {

// Where a tensor's elements are. The file has been found to be long enough for them.
struct StoredTensor {
  // It reads only these.
  Tensor rows(int64_t first, int64_t count) const;
  Tensor whole() const { return rows(0, shape.front()); }

  std::filesystem::path path;
  DataType dtype;
  Shape shape;
  uint64_t offset;
};

// Throws kBadData unless the file is exactly `count` tensors.
std::vector<StoredTensor> list_tensors(const std::filesystem::path& path, size_t count);

// Whether it is a file that begins as they do.
bool is_tensor_file(const std::filesystem::path& path);

// The elements must follow.
void write_tensor_head(DataType dtype, const Shape& shape, const PendingFile& file);

}  // namespace flotilla::paddle

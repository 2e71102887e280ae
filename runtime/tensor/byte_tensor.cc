#include "flotilla/runtime/tensor/byte_tensor.h"

#include <algorithm>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {

// The first element is the number of bytes, and the others hold them.
Tensor tensor_of_bytes(std::string_view bytes) {
  std::vector<int64_t> words(2 + bytes.size() / sizeof(int64_t));
  words[0] = std::ssize(bytes);
  std::ranges::copy(bytes, reinterpret_cast<char*>(&words[1]));
  return Tensor::from({std::ssize(words)}, words);
}

std::string_view bytes_in_tensor(const Tensor& tensor) {
  std::span<const int64_t> words;
  if (tensor.dtype() == kInt64) words = tensor.values<int64_t>();
  if (words.empty() || static_cast<uint64_t>(words[0]) > words.subspan(1).size_bytes())
    fail(ErrorCode::kBadData, "another process sent a damaged message");
  return {reinterpret_cast<const char*>(words.subspan(1).data()), static_cast<size_t>(words[0])};
}

}  // namespace flotilla

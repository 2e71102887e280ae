#include "flotilla/trainer/paddle/tensor_file.h"

#include <fcntl.h>

#include <algorithm>
#include <array>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/trainer/paddle/paddle_types.h"

namespace flotilla::paddle {
namespace {

constexpr uint64_t kMaxOffsetLevels = 8;
constexpr uint32_t kMaxDescriptionBytes = 1024;

// A parameter begins with 16 zero bytes: a version of 0, no offsets, and another version of 0.
constexpr std::array<std::byte, 16> kParameterStart = {};

// Walks through the tensors of one file, checking each header and skipping the elements. It owns
// the open file, and is not thread-safe.
class TensorLister {
 public:
  explicit TensorLister(const std::filesystem::path& path) : file_(path, O_RDONLY) {}

  uint64_t bytes_left() const { return size_ - position_; }

  StoredTensor next() {
    expect(read<uint32_t>() == 0, "it does not begin as a tensor does");
    const auto levels = read<uint64_t>();
    expect(levels <= kMaxOffsetLevels, "a tensor has too many levels of offsets");
    for (uint64_t level = 0; level < levels; ++level) skip(read<uint64_t>());
    expect(read<uint32_t>() == 0, "a tensor is of an unknown version");
    const auto length = read<uint32_t>();
    expect(length <= kMaxDescriptionBytes, "a tensor's description is too long");
    std::string description(length, '\0');
    file_.read_at(skip(length), std::as_writable_bytes(std::span(description)));
    wire::TensorType type;
    expect(type.ParseFromString(description), "a tensor's description is malformed");
    const DataType dtype = element_type(type.element());
    const Shape shape = shape_of(type);
    expect(std::ranges::min(shape) > 0, "a tensor has a dimension below 1");
    const uint64_t elements_offset = skip(element_count(shape) * element_size(dtype));
    return {file_.path(), dtype, shape, elements_offset};
  }

 private:
  static void expect(bool condition, const char* problem) {
    if (!condition) fail(ErrorCode::kBadData, "{}", problem);
  }

  // Advances by this many bytes, and returns the position before them.
  uint64_t skip(uint64_t bytes) {
    if (bytes > bytes_left())
      fail(ErrorCode::kBadData, "it is cut short by at least {} bytes", bytes - bytes_left());
    return std::exchange(position_, position_ + bytes);
  }

  template <typename T>
  T read() {
    T value = 0;
    file_.read_at(skip(sizeof value), std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }

  File file_;
  uint64_t size_ = file_.size();
  uint64_t position_ = 0;
};

}  // namespace

Tensor StoredTensor::rows(int64_t first, int64_t count) const {
  Shape rows_shape = shape;
  rows_shape[0] = count;
  Tensor tensor;
  const std::span<std::byte> bytes = overwrite_bytes(tensor, dtype, rows_shape);
  const uint64_t start = offset + first * element_count(shape, 1) * element_size(dtype);
  if (File(path, O_RDONLY).read_at(start, bytes) != bytes.size())
    fail(ErrorCode::kBadData, "{} was cut short while it was read", quote(path.native()));
  return tensor;
}

std::vector<StoredTensor> list_tensors(const std::filesystem::path& path, size_t count) try {
  TensorLister lister(path);
  std::vector<StoredTensor> tensors;
  while (tensors.size() < count) tensors.push_back(lister.next());
  if (lister.bytes_left() != 0) {
    fail(ErrorCode::kBadData,
         "{} bytes follow the {} tensor{} that it should have; it may be of another model{}",
         lister.bytes_left(), count, count == 1 ? "" : "s",
         count == 1 ? ", or combine several with no __model__ to name them" : "");
  }
  return tensors;
} catch (const Error& error) {
  if (error.code() == ErrorCode::kIo) throw;
  fail(ErrorCode::kBadData, "{} cannot be read as Paddle's parameters: {}", quote(path.native()),
       error.what());
}

bool is_tensor_file(const std::filesystem::path& path) {
  if (!is_regular_file(path)) return false;
  std::array<std::byte, kParameterStart.size()> start = {};
  return File(path, O_RDONLY).read_at(0, start) == start.size() && start == kParameterStart;
}

void write_tensor_head(DataType dtype, const Shape& shape, const PendingFile& file) {
  wire::TensorType type;
  describe_tensor(dtype, shape, type);
  const std::string description = type.SerializeAsString();
  const auto length = static_cast<uint32_t>(description.size());
  file.write(kParameterStart);
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(description);
}

}  // namespace flotilla::paddle

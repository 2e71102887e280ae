#include "flotilla/runtime/tensor.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <limits>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/tensor/device_memory.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {

// The operations that need a Tensor's private members. tensor_access.h offers them as functions.
struct TensorAccess {
  static bool owns_memory_alone(const Tensor& tensor) {
    const bool alone = tensor.memory_.use_count() == 1;
#ifdef __SANITIZE_THREAD__
    // ThreadSanitizer cannot follow the fence below. Dropping a copy acquires the count as well.
    std::shared_ptr<std::byte>(tensor.memory_).reset();
#else
    // Orders our writes after the reads of a copy that another thread has just dropped.
    std::atomic_thread_fence(std::memory_order_acquire);
#endif
    return alone;
  }

  static std::span<std::byte> bytes(const Tensor& tensor) {
    return {tensor.memory_.get(), tensor.size_ * element_size(tensor.dtype_)};
  }

  static DeviceMemory* device_of(const Tensor& tensor) { return tensor.device_; }

  static void expect_on(const Tensor& tensor, const DeviceMemory* device) {
    if (tensor.device_ == device) return;
    fail(ErrorCode::kInternal, "a copy is missing: {} is on {}, and is used on {}",
         describe(tensor), tensor.device_ != nullptr ? "a device" : "the host",
         device != nullptr ? "a device" : "the host");
  }

  static void adopt(Tensor& tensor, Buffer buffer, DeviceMemory* device) {
    tensor.memory_ = std::move(buffer.memory);
    tensor.capacity_ = buffer.capacity;
    tensor.device_ = device;
  }

  // Makes sure that the tensor has `bytes` of unshared memory on `device`. Its elements are lost if
  // it needs new memory.
  static void reserve(Tensor& tensor, size_t bytes, DeviceMemory* device) {
    if (bytes <= tensor.capacity_ && tensor.device_ == device && owns_memory_alone(tensor)) return;
    adopt(tensor, device != nullptr ? device->allocate(bytes) : take_buffer(bytes), device);
  }

  static Buffer start_download(const Tensor& tensor) {
    return tensor.device_->start_download(tensor.memory_, bytes(tensor).size());
  }

  static bool is_same_view(const Tensor& a, const Tensor& b) {
    return a.memory_ == b.memory_ && a.shape_ == b.shape_ && a.offsets_ == b.offsets_;
  }

  static void reset(Tensor& tensor, DataType dtype, const Shape& shape) {
    const int64_t size = element_count(shape);
    if (size == kUnknownDim) {
      fail_argument("every dimension of a tensor must be known, but its shape is {}",
                    shape_text(shape));
    }
    reserve(tensor, size * element_size(dtype), current_device);
    tensor.dtype_ = dtype;
    tensor.shape_ = shape;
    tensor.size_ = size;
    tensor.offsets_.reset();
  }

  static void describe_as(Tensor& tensor, DataType dtype, const Shape& shape) {
    tensor.dtype_ = dtype;
    tensor.shape_ = shape;
    tensor.size_ = element_count(shape);
  }

  static Tensor view(const Tensor& tensor, int64_t first_element, const Shape& shape) {
    Tensor view = tensor;
    const size_t skipped = first_element * element_size(tensor.dtype_);
    view.memory_ = {tensor.memory_, tensor.memory_.get() + skipped};
    view.capacity_ -= skipped;
    view.shape_ = shape;
    view.size_ = element_count(shape);
    if (shape.empty() || row_count(view) != row_count(tensor)) view.offsets_.reset();
    return view;
  }

  static void share_offsets(Tensor& tensor, const Tensor& source) {
    tensor.offsets_ = source.offsets_;
  }
};

Tensor::Tensor(DataType dtype, Shape shape) : shape_(std::move(shape)) {
  const DeviceGuard host(nullptr);
  std::ranges::fill(overwrite_bytes(*this, dtype, shape_), std::byte{0});
}

Tensor::Tensor(DataType dtype, Shape shape, const void* elements, size_t count)
    : shape_(std::move(shape)) {
  if (std::cmp_not_equal(element_count(shape_), count)) {
    fail_argument("{} values do not fill the shape {}", count, shape_text(shape_));
  }
  const DeviceGuard host(nullptr);
  const std::span<std::byte> bytes = overwrite_bytes(*this, dtype, shape_);
  std::copy_n(static_cast<const std::byte*>(elements), bytes.size(), bytes.data());
}

const void* Tensor::readable(DataType dtype) const {
  return elements_to_read(*this, dtype, nullptr);
}

void* Tensor::writable(DataType dtype) { return elements_to_change(*this, dtype, nullptr); }

double Tensor::item() const {
  if (!defined() || size_ != 1) {
    fail_argument("item() needs a tensor of one element, but it is {}", describe(*this));
  }
  return with_any_type(dtype_, [&]<typename T>(T) { return static_cast<double>(values<T>()[0]); });
}

void Tensor::set_offsets(std::vector<int64_t> offsets) {
  if (offsets.empty()) {
    offsets_.reset();
    return;
  }
  if (shape_.empty()) fail_argument("a tensor {} cannot have offsets", describe(*this));
  if (offsets.front() != 0 || offsets.back() != row_count(*this)) {
    fail_argument("offsets must run from 0 to the number of rows, {}, but they run from {} to {}",
                  row_count(*this), offsets.front(), offsets.back());
  }
  if (const auto fall = std::ranges::is_sorted_until(offsets); fall != offsets.end()) {
    fail_argument("offsets must never fall, but {} follows {}", *fall, *(fall - 1));
  }
  offsets_ = std::make_shared<const std::vector<int64_t>>(std::move(offsets));
}

const std::vector<int64_t>& Tensor::offsets() const {
  static const std::vector<int64_t> none;
  return offsets_ ? *offsets_ : none;
}

Tensor tensor_over(Buffer buffer, DataType dtype, const Shape& shape) {
  Tensor tensor;
  TensorAccess::adopt(tensor, std::move(buffer), nullptr);
  TensorAccess::describe_as(tensor, dtype, shape);
  return tensor;
}

std::span<std::byte> overwrite_bytes(Tensor& tensor, DataType dtype, const Shape& shape) {
  TensorAccess::reset(tensor, dtype, shape);
  return TensorAccess::bytes(tensor);
}

void share_offsets(Tensor& tensor, const Tensor& source) {
  TensorAccess::share_offsets(tensor, source);
}

const void* elements_to_read(const Tensor& tensor, DataType dtype, const DeviceMemory* device) {
  if (!tensor.defined() || dtype != tensor.dtype()) {
    fail_argument("expected a tensor of {}, but it is {}", dtype_name(dtype), describe(tensor));
  }
  TensorAccess::expect_on(tensor, device);
  return TensorAccess::bytes(tensor).data();
}

void* elements_to_change(Tensor& tensor, DataType dtype, DeviceMemory* device) {
  elements_to_read(tensor, dtype, device);
  if (TensorAccess::owns_memory_alone(tensor)) return TensorAccess::bytes(tensor).data();
  const Tensor shared = tensor;
  const std::span<const std::byte> from = TensorAccess::bytes(shared);
  TensorAccess::reserve(tensor, from.size(), device);
  std::byte* to = TensorAccess::bytes(tensor).data();
  if (device != nullptr) {
    device->copy(to, from.data(), from.size());
  } else {
    std::ranges::copy(from, to);
  }
  return to;
}

std::span<const std::byte> bytes_of(const Tensor& tensor) {
  TensorAccess::expect_on(tensor, nullptr);
  return TensorAccess::bytes(tensor);
}

DeviceMemory* device_of(const Tensor& tensor) { return TensorAccess::device_of(tensor); }

Tensor transfer_to(const Tensor& tensor, DeviceMemory* device) {
  DeviceMemory* const source = device_of(tensor);
  if (source == device) return tensor;
  Tensor result = start_download(tensor);
  if (source != nullptr) source->wait_for_downloads();
  if (device == nullptr) return unpinned_copy(result);
  TensorAccess::adopt(result, device->upload(bytes_of(result)), device);
  return result;
}

Tensor start_download(const Tensor& tensor) {
  Tensor result = tensor;
  if (device_of(tensor) != nullptr)
    TensorAccess::adopt(result, TensorAccess::start_download(tensor), nullptr);
  return result;
}

Tensor unpinned_copy(const Tensor& tensor) {
  Tensor result = tensor;
  elements_to_change(result, result.dtype(), nullptr);
  return result;
}

bool is_same_view(const Tensor& a, const Tensor& b) { return TensorAccess::is_same_view(a, b); }

Tensor slice_rows(const Tensor& tensor, int64_t first, int64_t count) {
  if (first < 0 || count < 0 || first + count > row_count(tensor)) {
    fail_argument("rows {} to {} are outside {}", first, first + count, describe(tensor));
  }
  Shape shape = tensor.shape();
  shape.resize(std::max<size_t>(shape.size(), 1));
  shape[0] = count;
  return TensorAccess::view(tensor, first * element_count(shape, 1), shape);
}

Tensor reshaped(const Tensor& tensor, const Shape& shape) {
  if (element_count(shape) != tensor.size()) {
    fail_argument("{} cannot take the shape {}", describe(tensor), shape_text(shape));
  }
  return TensorAccess::view(tensor, 0, shape);
}

std::string describe(const Tensor& tensor) {
  if (!tensor.defined()) return "without a value";
  return fmt::format("{}{}", dtype_name(tensor.dtype()), shape_text(tensor.shape()));
}

void expect_tensor(const Tensor& tensor, DataType dtype, const Shape& shape,
                   std::string_view what) {
  if (!tensor.defined() || tensor.dtype() != dtype || !shapes_agree(tensor.shape(), shape)) {
    fail_argument("{} should be {}{}, but it is {}", what, dtype_name(dtype), shape_text(shape),
                  describe(tensor));
  }
}

std::optional<double> first_non_finite(const Tensor& tensor) {
  if (!is_float(tensor.dtype())) return std::nullopt;
  return with_float_type(tensor.dtype(), [&]<typename T>(T) -> std::optional<double> {
    const auto is_non_finite = [](T x) { return !(std::abs(x) <= std::numeric_limits<T>::max()); };
    const std::span<const T> values = tensor.values<T>();
    // With no early exit, this loop is vectorised.
    int any = 0;
    for (const T x : values) any |= is_non_finite(x) ? 1 : 0;
    if (any == 0) return std::nullopt;
    return *std::ranges::find_if(values, is_non_finite);
  });
}

bool have_same_bits(const Tensor& one, const Tensor& other) {
  return one.dtype() == other.dtype() && one.shape() == other.shape() &&
         (one.size() == 0 || bytes_of(one).data() == bytes_of(other).data() ||
          std::memcmp(bytes_of(one).data(), bytes_of(other).data(), bytes_of(one).size()) == 0);
}

}  // namespace flotilla

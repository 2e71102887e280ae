#include "flotilla/runtime/tensor.h"

#include <algorithm>
#include <atomic>

#include "flotilla/runtime/buffer_pool.h"
#include "flotilla/runtime/fail.h"
#include "flotilla/runtime/tensor_access.h"

namespace flotilla {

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

  static void reserve(Tensor& tensor, size_t bytes) {
    if (bytes <= tensor.capacity_ && owns_memory_alone(tensor)) return;
    Buffer buffer = take_buffer(bytes);
    tensor.memory_ = std::move(buffer.memory);
    tensor.capacity_ = buffer.capacity;
  }

  static void reset(Tensor& tensor, DataType dtype, const Shape& shape) {
    const int64_t size = element_count(shape);
    if (shape.empty() || size == kUnknownDim) {
      fail_argument("a tensor needs one or more dimensions, all known, but its shape is {}",
                    shape_text(shape));
    }
    reserve(tensor, size * element_size(dtype));
    tensor.dtype_ = dtype;
    tensor.shape_ = shape;
    tensor.size_ = size;
    tensor.offsets_.reset();
  }

  static Tensor view(const Tensor& tensor, int64_t first_element, const Shape& shape) {
    Tensor view = tensor;
    const size_t skipped = first_element * element_size(tensor.dtype_);
    view.memory_ = {tensor.memory_, tensor.memory_.get() + skipped};
    view.capacity_ -= skipped;
    view.shape_ = shape;
    view.size_ = element_count(shape);
    if (row_count(view) != row_count(tensor)) view.offsets_.reset();
    return view;
  }

  static void share_offsets(Tensor& tensor, const Tensor& source) {
    tensor.offsets_ = source.offsets_;
  }
};

Tensor::Tensor(DataType dtype, Shape shape) : shape_(std::move(shape)) {
  std::ranges::fill(overwrite_bytes(*this, dtype, shape_), std::byte{0});
}

Tensor::Tensor(DataType dtype, Shape shape, const void* elements, size_t count)
    : shape_(std::move(shape)) {
  if (std::cmp_not_equal(element_count(shape_), count)) {
    fail_argument("{} values do not fill the shape {}", count, shape_text(shape_));
  }
  const std::span<std::byte> bytes = overwrite_bytes(*this, dtype, shape_);
  std::copy_n(static_cast<const std::byte*>(elements), bytes.size(), bytes.data());
}

const void* Tensor::readable(DataType dtype) const {
  if (!defined() || dtype != dtype_) {
    fail_argument("expected a tensor of {}, but it is {}", dtype_name(dtype), describe(*this));
  }
  return memory_.get();
}

void* Tensor::writable(DataType dtype) {
  readable(dtype);
  if (!TensorAccess::owns_memory_alone(*this)) {
    const Tensor shared = *this;
    TensorAccess::reserve(*this, bytes_of(shared).size());
    std::ranges::copy(bytes_of(shared), memory_.get());
  }
  return memory_.get();
}

double Tensor::item() const {
  if (!defined() || size_ != 1) {
    fail_argument("item() needs a tensor of one element, but it is {}", describe(*this));
  }
  if (dtype_ == kInt64) return static_cast<double>(values<int64_t>()[0]);
  return dtype_ == kFloat32 ? values<float>()[0] : values<double>()[0];
}

void Tensor::set_offsets(std::vector<int64_t> offsets) {
  if (offsets.empty()) {
    offsets_.reset();
    return;
  }
  if (!defined()) fail_argument("a tensor with no value cannot have offsets");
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

std::span<std::byte> overwrite_bytes(Tensor& tensor, DataType dtype, const Shape& shape) {
  TensorAccess::reset(tensor, dtype, shape);
  return TensorAccess::bytes(tensor);
}

void share_offsets(Tensor& tensor, const Tensor& source) {
  TensorAccess::share_offsets(tensor, source);
}

std::span<const std::byte> bytes_of(const Tensor& tensor) { return TensorAccess::bytes(tensor); }

Tensor slice_rows(const Tensor& tensor, int64_t first, int64_t count) {
  if (first < 0 || count < 0 || first + count > row_count(tensor)) {
    fail_argument("rows {} to {} are outside {}", first, first + count, describe(tensor));
  }
  Shape shape = tensor.shape();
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

}  // namespace flotilla

#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "flotilla/runtime/data_type.h"

namespace flotilla {

class DeviceMemory;

// A row-major array of any number of dimensions. It behaves as a value: copies are cheap and share
// memory until one of them is written. Different copies may be used from different threads.
class Tensor {
 public:
  // Makes a tensor with no value, for which `defined` is false.
  Tensor() = default;

  // Makes a tensor of zeros.
  Tensor(DataType dtype, Shape shape);

  // Makes a tensor from a copy of `values`, which must fill the shape. Offsets are for a slot of
  // variable length: see set_offsets.
  template <Element T>
  static Tensor from(Shape shape, const std::vector<T>& values, std::vector<int64_t> offsets = {}) {
    Tensor tensor;
    if constexpr (std::same_as<T, bool>) {
      const std::vector<char> bytes(values.begin(), values.end());
      tensor = Tensor(kBool, std::move(shape), bytes.data(), bytes.size());
    } else {
      tensor = Tensor(kDataTypeOf<T>, std::move(shape), values.data(), values.size());
    }
    tensor.set_offsets(std::move(offsets));
    return tensor;
  }

  bool defined() const { return memory_ != nullptr; }
  DataType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }

  // Returns the number of elements.
  int64_t size() const { return size_; }

  // Returns the elements, which stay valid until this Tensor is changed or destroyed. Throws unless
  // T is the tensor's type.
  template <Element T>
  std::span<const T> values() const& {
    return {static_cast<const T*>(readable(kDataTypeOf<T>)), static_cast<size_t>(size_)};
  }
  template <Element T>
  void values() const&& = delete;  // The span would dangle: use to_vector.

  // Returns the elements for writing, after copying them if another Tensor shares them. Finish
  // writing before this Tensor is copied.
  template <Element T>
  std::span<T> mutable_values() & {
    return {static_cast<T*>(writable(kDataTypeOf<T>)), static_cast<size_t>(size_)};
  }

  // Returns a copy of the elements. Throws unless T is the tensor's type.
  template <Element T>
  std::vector<T> to_vector() const {
    const std::span<const T> elements = values<T>();
    return {elements.begin(), elements.end()};
  }

  // Returns the only element, whatever its type. Throws unless there is exactly one.
  double item() const;

  // Groups the rows into sequences: example i owns rows [offsets[i], offsets[i + 1]). Offsets
  // start at 0, never fall, and end at the number of rows. An empty list removes them.
  void set_offsets(std::vector<int64_t> offsets);
  const std::vector<int64_t>& offsets() const;

 private:
  friend struct TensorAccess;

  Tensor(DataType dtype, Shape shape, const void* elements, size_t count);
  const void* readable(DataType dtype) const;
  void* writable(DataType dtype);

  DataType dtype_ = kFloat32;
  Shape shape_;
  int64_t size_ = 0;
  std::shared_ptr<std::byte> memory_;
  size_t capacity_ = 0;
  DeviceMemory* device_ = nullptr;  // It is null in host memory, as is all that users see.
  std::shared_ptr<const std::vector<int64_t>> offsets_;
};

}  // namespace flotilla

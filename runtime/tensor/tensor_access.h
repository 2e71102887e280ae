// What kernels and the transport do to tensors beyond the public interface.
#pragma once

#include <span>
#include <utility>

#include "flotilla/runtime/tensor.h"
#include "flotilla/runtime/tensor/shape.h"

namespace flotilla {

// The device on which this thread's kernel computes: an accelerator, or null for the host. The
// functions `overwrite` and `data` work on that device, and Tensor's own methods on the host. A
// tensor that is elsewhere is an error.
inline thread_local constinit DeviceMemory* current_device = nullptr;

class DeviceGuard {
 public:
  explicit DeviceGuard(DeviceMemory* device) : previous_(std::exchange(current_device, device)) {}
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  ~DeviceGuard() { current_device = previous_; }

 private:
  DeviceMemory* previous_;
};

// Gives `tensor` this type and shape, no offsets and unspecified elements, which it returns. It
// keeps its memory if that is large enough and not shared.
std::span<std::byte> overwrite_bytes(Tensor& tensor, DataType dtype, const Shape& shape);

template <Element T>
T* overwrite(Tensor& tensor, const Shape& shape) {
  return reinterpret_cast<T*>(overwrite_bytes(tensor, kDataTypeOf<T>, shape).data());
}

// For ids and counts, which stay there.
template <Element T>
T* overwrite_on_host(Tensor& tensor, const Shape& shape) {
  const DeviceGuard host(nullptr);
  return overwrite<T>(tensor, shape);
}

void share_offsets(Tensor& tensor, const Tensor& source);

// The same with the shape and offsets of `model`.
template <Element T>
T* overwrite_like(Tensor& tensor, const Tensor& model) {
  T* elements = overwrite<T>(tensor, model.shape());
  share_offsets(tensor, model);
  return elements;
}

const void* elements_to_read(const Tensor& tensor, DataType dtype, const DeviceMemory* device);
void* elements_to_change(Tensor& tensor, DataType dtype, DeviceMemory* device);

template <Element T>
const T* data(const Tensor& tensor) {
  return static_cast<const T*>(elements_to_read(tensor, kDataTypeOf<T>, current_device));
}

template <Element T>
T* mutable_data(Tensor& tensor) {
  return static_cast<T*>(elements_to_change(tensor, kDataTypeOf<T>, current_device));
}

// Of a tensor on the host.
std::span<const std::byte> bytes_of(const Tensor& tensor);

DeviceMemory* device_of(const Tensor& tensor);

// The same value on that device. It waits for the device that the value leaves.
Tensor transfer_to(const Tensor& tensor, DeviceMemory* device);
inline Tensor on_host(const Tensor& tensor) { return transfer_to(tensor, nullptr); }

// The same value in pinned host memory, once its accelerator has waited for its downloads.
Tensor start_download(const Tensor& tensor);

// A host tensor's value in new, ordinary memory.
Tensor unpinned_copy(const Tensor& tensor);

// Whether both are the same elements of the same memory, with the same offsets.
bool is_same_view(const Tensor& a, const Tensor& b);

inline int64_t row_count(const Tensor& tensor) { return tensor.shape().at(0); }

// Views that share the tensor's memory. Offsets survive only if the rows stay the same.
Tensor slice_rows(const Tensor& tensor, int64_t first, int64_t count);
Tensor reshaped(const Tensor& tensor, const Shape& shape);

// Such as "float32[2, 3]".
std::string describe(const Tensor& tensor);

// Throws unless `tensor` has this type and a shape that agrees. `what` names it in the message.
void expect_tensor(const Tensor& tensor, DataType dtype, const Shape& shape, std::string_view what);

}  // namespace flotilla

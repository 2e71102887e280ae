// What kernels and the transport do to tensors beyond the public interface.
#pragma once

#include <optional>
#include <span>
#include <utility>

#include "flotilla/runtime/tensor.h"
#include "flotilla/runtime/tensor/host_memory.h"
#include "flotilla/runtime/tensor/shape.h"

namespace flotilla {

// The device on which this thread's kernel computes, or null for the host. `overwrite`, `data` and
// `mutable_data` work in that device's memory, while Tensor's own methods always work in the
// host's. Reading or changing a tensor that is elsewhere throws kInternal.
inline thread_local constinit DeviceMemory* current_device = nullptr;

// Sets this thread's current device for as long as it lives.
class DeviceGuard {
 public:
  explicit DeviceGuard(DeviceMemory* device) : previous_(std::exchange(current_device, device)) {}
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  ~DeviceGuard() { current_device = previous_; }

 private:
  DeviceMemory* previous_;
};

// Gives `tensor` this type and shape, no offsets and unspecified elements, and returns the elements
// for the caller to fill. The tensor keeps its memory if that is large enough and not shared.
std::span<std::byte> overwrite_bytes(Tensor& tensor, DataType dtype, const Shape& shape);

template <Element T>
T* overwrite(Tensor& tensor, const Shape& shape) {
  return reinterpret_cast<T*>(overwrite_bytes(tensor, kDataTypeOf<T>, shape).data());
}

// Overwrites the tensor in host memory, whatever the current device. Ids and counts stay there.
template <Element T>
T* overwrite_on_host(Tensor& tensor, const Shape& shape) {
  const DeviceGuard host(nullptr);
  return overwrite<T>(tensor, shape);
}

// Returns a host tensor whose elements are the bytes of this buffer, which must be large enough.
Tensor tensor_over(Buffer buffer, DataType dtype, const Shape& shape);

// Gives `tensor` the offsets of `source`, without copying them.
void share_offsets(Tensor& tensor, const Tensor& source);

// Overwrites the tensor with the shape and offsets of `model`.
template <Element T>
T* overwrite_like(Tensor& tensor, const Tensor& model) {
  T* elements = overwrite<T>(tensor, model.shape());
  share_offsets(tensor, model);
  return elements;
}

// These return the elements of a tensor, and throw unless it has this type and is on this device.
// The second copies the elements first if another tensor shares them.
const void* elements_to_read(const Tensor& tensor, DataType dtype, const DeviceMemory* device);
void* elements_to_change(Tensor& tensor, DataType dtype, DeviceMemory* device);

// These return the elements of a tensor that is on the current device.
template <Element T>
const T* data(const Tensor& tensor) {
  return static_cast<const T*>(elements_to_read(tensor, kDataTypeOf<T>, current_device));
}

template <Element T>
T* mutable_data(Tensor& tensor) {
  return static_cast<T*>(elements_to_change(tensor, kDataTypeOf<T>, current_device));
}

// Returns the elements of a tensor that is on the host, as bytes.
std::span<const std::byte> bytes_of(const Tensor& tensor);

// Returns the device that holds the tensor, or null for the host.
DeviceMemory* device_of(const Tensor& tensor);

// Returns the tensor's value on `device`, copying it only if it is elsewhere. If the value leaves a
// device, this waits for the download.
Tensor transfer_to(const Tensor& tensor, DeviceMemory* device);
inline Tensor on_host(const Tensor& tensor) { return transfer_to(tensor, nullptr); }

// Starts to copy a device's tensor to pinned host memory, and returns the copy. Its elements may be
// read after the device's `wait_for_downloads`. A tensor on the host is returned as it is.
Tensor start_download(const Tensor& tensor);

// Returns a copy of a host tensor in new, ordinary memory.
Tensor unpinned_copy(const Tensor& tensor);

// Says whether both tensors are the same elements of the same memory, with the same offsets.
bool is_same_view(const Tensor& a, const Tensor& b);

// A single number counts as one row.
inline int64_t row_count(const Tensor& tensor) { return element_count(tensor.shape(), 0, 1); }

// Returns the number of sequences, or of rows if the tensor has no sequences.
inline int64_t example_count(const Tensor& tensor) {
  return tensor.offsets().empty() ? row_count(tensor) : std::ssize(tensor.offsets()) - 1;
}

// These return views that share the tensor's memory. A view keeps the offsets only if it has the
// same number of rows.
Tensor slice_rows(const Tensor& tensor, int64_t first, int64_t count);
Tensor reshaped(const Tensor& tensor, const Shape& shape);

// Returns text such as "float32[2, 3]".
std::string describe(const Tensor& tensor);

// Throws unless `tensor` has this type and a shape that agrees. `what` names it in the message.
void expect_tensor(const Tensor& tensor, DataType dtype, const Shape& shape, std::string_view what);

// Returns the first element of a host tensor that is NaN or infinite, if there is one.
std::optional<double> first_non_finite(const Tensor& tensor);

// Returns whether two host tensors have the same type, shape and bits.
bool have_same_bits(const Tensor& one, const Tensor& other);

}  // namespace flotilla

// What kernels and the transport do to tensors beyond the public interface.
#pragma once

#include <span>
#include <utility>

#include "flotilla/runtime/shape.h"
#include "flotilla/runtime/tensor.h"

namespace flotilla {

// Gives `tensor` this type and shape, no offsets and unspecified elements, which it returns. It
// keeps its memory if that is large enough and not shared.
std::span<std::byte> overwrite_bytes(Tensor& tensor, DataType dtype, const Shape& shape);

template <Element T>
T* overwrite(Tensor& tensor, const Shape& shape) {
  return reinterpret_cast<T*>(overwrite_bytes(tensor, kDataTypeOf<T>, shape).data());
}

void share_offsets(Tensor& tensor, const Tensor& source);

// The same with the shape and offsets of `model`.
template <Element T>
T* overwrite_like(Tensor& tensor, const Tensor& model) {
  T* elements = overwrite<T>(tensor, model.shape());
  share_offsets(tensor, model);
  return elements;
}

template <Element T>
const T* data(const Tensor& tensor) {
  return tensor.values<T>().data();
}

std::span<const std::byte> bytes_of(const Tensor& tensor);

inline int64_t row_count(const Tensor& tensor) { return tensor.shape().at(0); }

// Views that share the tensor's memory. Offsets survive only if the rows stay the same.
Tensor slice_rows(const Tensor& tensor, int64_t first, int64_t count);
Tensor reshaped(const Tensor& tensor, const Shape& shape);

// Such as "float32[2, 3]".
std::string describe(const Tensor& tensor);

// Throws unless `tensor` has this type and a shape that agrees. `what` names it in the message.
void expect_tensor(const Tensor& tensor, DataType dtype, const Shape& shape, std::string_view what);

}  // namespace flotilla

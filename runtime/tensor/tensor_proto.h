// Converts the type and shape of a tensor to and from the form that messages and files hold.
#pragma once

#include "flotilla/proto/program.pb.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/tensor/shape.h"

namespace flotilla {

inline void write_tensor_desc(DataType dtype, const Shape& shape, proto::TensorDesc& desc) {
  desc.set_dtype(static_cast<proto::DataType>(dtype));
  desc.mutable_shape()->Assign(shape.begin(), shape.end());
}

// Throws kBadData if the type is unknown.
inline DataType dtype_of(const proto::TensorDesc& desc) {
  if (!proto::DataType_IsValid(desc.dtype())) {
    fail(ErrorCode::kBadData, "element type {} is unknown", static_cast<int>(desc.dtype()));
  }
  return static_cast<DataType>(desc.dtype());
}

inline Shape shape_of(const proto::TensorDesc& desc) {
  return {desc.shape().begin(), desc.shape().end()};
}

// Returns the size of the elements, so that a reader can check it before it allocates them.
inline uint64_t byte_size_of(const proto::TensorDesc& desc) {
  const int64_t elements = element_count(shape_of(desc));
  if (elements == kUnknownDim) fail(ErrorCode::kBadData, "a tensor has an unknown dimension");
  return elements * element_size(dtype_of(desc));
}

}  // namespace flotilla

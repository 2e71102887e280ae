// The smaller forms in which a model may store its tables' weights. docs/formats.md describes them.
#pragma once

#include <cstddef>
#include <span>

#include "flotilla/runtime/tensor.h"
#include "flotilla/runtime/tensor/shape.h"

namespace flotilla {

// Files store these numbers.
enum class RowEncoding {
  kPlain = 0,
  kFloat16 = 1,
  kInt8 = 2,  // A float32 scale, and then each weight over that scale.
};

// Returns the number that these bits are in half precision.
float float16_value(uint16_t bits);

// The type and width of a table's rows, and the form in which they are stored.
struct RowFormat {
  size_t stored_bytes() const;
  size_t plain_bytes() const { return width * element_size(dtype); }

  // Returns the stored rows, one after another, as the bytes of a list of int32. Throws kBadData
  // for a weight that is too large for the encoding.
  Tensor encode(const Tensor& rows) const;

  // Writes one row's weights to `out`. The stored row need not be aligned.
  void decode_row(const std::byte* stored, std::byte* out) const;

  DataType dtype;
  int64_t width;
  RowEncoding encoding = RowEncoding::kPlain;
};

}  // namespace flotilla

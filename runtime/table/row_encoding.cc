#include "flotilla/runtime/table/row_encoding.h"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <cstring>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

constexpr float kLargestInt8 = 127;

template <typename T>
void encode_as_float16(std::span<const T> row, std::byte* out) {
  for (const T weight : row) {
    const auto bits = Eigen::numext::bit_cast<uint16_t>(Eigen::half(static_cast<float>(weight)));
    if (!std::isfinite(float16_value(bits)))
      fail(ErrorCode::kBadData, "the weight {} is too large for float16", weight);
    std::memcpy(out, &bits, sizeof bits);
    out += sizeof bits;
  }
}

template <typename T>
void encode_as_int8(std::span<const T> row, std::byte* out) {
  T largest = 0;
  for (const T weight : row) largest = std::max(largest, std::abs(weight));
  const auto scale = static_cast<float>(largest / kLargestInt8);
  if (!std::isfinite(scale))
    fail(ErrorCode::kBadData, "the weight {} is too large for int8's scale", largest);
  std::memcpy(out, &scale, sizeof scale);
  out += sizeof scale;
  for (const T weight : row) {
    const T steps = scale == 0 ? 0 : std::clamp<T>(weight / scale, -kLargestInt8, kLargestInt8);
    *out++ = static_cast<std::byte>(std::lround(steps));
  }
}

}  // namespace

float float16_value(uint16_t bits) {
  return static_cast<float>(Eigen::numext::bit_cast<Eigen::half>(bits));
}

size_t RowFormat::stored_bytes() const {
  if (encoding == RowEncoding::kFloat16) return width * sizeof(uint16_t);
  return encoding == RowEncoding::kInt8 ? sizeof(float) + width : plain_bytes();
}

Tensor RowFormat::encode(const Tensor& rows) const {
  if (encoding == RowEncoding::kPlain) return rows;
  const size_t words = (row_count(rows) * stored_bytes() + sizeof(int32_t) - 1) / sizeof(int32_t);
  Tensor stored(kInt32, {static_cast<int64_t>(words)});
  std::byte* out = std::as_writable_bytes(stored.mutable_values<int32_t>()).data();
  with_float_type(dtype, [&]<typename T>(T) {
    for (std::span<const T> rest = rows.values<T>(); !rest.empty(); rest = rest.subspan(width)) {
      (encoding == RowEncoding::kInt8 ? encode_as_int8<T> : encode_as_float16<T>)(rest.first(width),
                                                                                  out);
      out += stored_bytes();
    }
  });
  return stored;
}

void RowFormat::decode_row(const std::byte* stored, std::byte* out) const {
  if (encoding == RowEncoding::kPlain) {
    std::memcpy(out, stored, plain_bytes());
    return;
  }
  with_float_type(dtype, [&]<typename T>(T) {
    const std::span<T> weights(reinterpret_cast<T*>(out), width);
    if (encoding == RowEncoding::kInt8) {
      float scale = 0;
      std::memcpy(&scale, stored, sizeof scale);
      const auto* steps = reinterpret_cast<const int8_t*>(stored + sizeof scale);
      for (T& weight : weights) weight = static_cast<float>(*steps++) * scale;
      return;
    }
    for (T& weight : weights) {
      uint16_t bits = 0;
      std::memcpy(&bits, stored, sizeof bits);
      stored += sizeof bits;
      weight = float16_value(bits);
    }
  });
}

}  // namespace flotilla

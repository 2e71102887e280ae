#include "flotilla/pserver/protocol/squared_norm.h"

#include <bit>
#include <cmath>

#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

constexpr int kDigitBits = 32;
constexpr int kFractionBits = 52;
constexpr int kLowestExponent = -1074;  // The first digit counts in the least double there is.

}  // namespace

void SquaredNorm::add_rows_of(const Tensor& gradient) {
  const int64_t width = element_count(gradient.shape(), 1);
  with_float_type(gradient.dtype(), [&]<typename T>(T) {
    for (std::span<const T> rest = gradient.values<T>(); !rest.empty();
         rest = rest.subspan(width)) {
      double squares = 0;
      for (const double element : rest.first(width)) squares += element * element;
      add(squares);
    }
  });
}

void SquaredNorm::add_digits(std::span<const int64_t> digits) {
  for (size_t i = 0; i < digits_.size(); ++i)
    digits_[i] = static_cast<int64_t>(static_cast<uint64_t>(digits_[i]) + digits[i]);
}

double SquaredNorm::value() const {
  double sum = 0;
  for (int i = 0; i < kDigits; ++i)
    sum += std::ldexp(static_cast<double>(digits_[i]), i * kDigitBits + kLowestExponent);
  return sum;
}

// An infinity counts as 2^1024, so the value is then infinite too.
void SquaredNorm::add(double square) {
  const auto bits = std::bit_cast<uint64_t>(std::abs(square));
  const auto exponent = static_cast<int>(bits >> kFractionBits);
  const uint64_t leading_one = uint64_t{1} << kFractionBits;
  const uint64_t significand = (bits & (leading_one - 1)) | (exponent != 0 ? leading_one : 0);
  const int position = std::max(exponent - 1, 0);
  const int first_digit = position / kDigitBits;
  const int shift = position % kDigitBits;
  const uint64_t above_first = significand >> (kDigitBits - shift);
  digits_[first_digit] += static_cast<uint32_t>(significand << shift);
  digits_[first_digit + 1] += static_cast<uint32_t>(above_first);
  digits_[first_digit + 2] += static_cast<uint32_t>(above_first >> kDigitBits);
}

}  // namespace flotilla

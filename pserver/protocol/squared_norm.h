// A gradient's squared norm, in a form that servers can add up to the same bits however the
// gradient is divided among them. Each row's sum of squares is added exactly, as a fixed-point
// number.
#pragma once

#include <array>
#include <span>

#include "flotilla/runtime/tensor.h"

namespace flotilla {

class SquaredNorm {
 public:
  // Each digit is worth 2^32 times the one before it, and they span the whole range of a double.
  static constexpr int64_t kDigits = 66;

  void add_rows_of(const Tensor& gradient);
  void add_digits(std::span<const int64_t> digits);

  const std::array<int64_t, kDigits>& digits() const { return digits_; }
  double value() const;

 private:
  void add(double square);

  std::array<int64_t, kDigits> digits_ = {};  // Nothing is carried, so each has 31 bits to spare.
};

}  // namespace flotilla

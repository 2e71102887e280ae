// Scalar formulas that several kernels share. They run on the host and on any device.
#pragma once

#include <cmath>
#include <cstdint>

#include "flotilla/runtime/base/host_device.h"

namespace flotilla {

// Returns max(x, 0). A NaN stays a NaN, so that the check for bad numbers finds it.
template <typename T>
FLOTILLA_HOST_DEVICE T rectified(T x) {
  return x < 0 ? T{0} : x;
}

// Returns x bounded to [low, high]. A NaN stays a NaN.
template <typename T>
FLOTILLA_HOST_DEVICE T clipped(T x, T low, T high) {
  return x < low ? low : (x > high ? high : x);
}

// Returns 1, -1 or 0. A NaN gives 0.
template <typename T>
FLOTILLA_HOST_DEVICE T sign_of(T x) {
  return x > 0 ? T{1} : (x < 0 ? T{-1} : T{0});
}

template <typename T>
FLOTILLA_HOST_DEVICE T logistic(T x) {
  return 1 / (1 + std::exp(-x));
}

// The logarithm of the sum of e^x, over `count` elements that lie `stride` apart. It is kept as two
// terms, highest + rest, because subtracting them in turn keeps digits that their sum would lose.
template <typename T>
struct LogSumExp {
  FLOTILLA_HOST_DEVICE LogSumExp(const T* x, int64_t count, int64_t stride) {
    for (int64_t k = 0; k < count; ++k)
      highest = k == 0 || x[k * stride] > highest ? x[k * stride] : highest;
    T sum = 0;
    for (int64_t k = 0; k < count; ++k) sum += std::exp(x[k * stride] - highest);
    rest = std::log(sum);
  }

  FLOTILLA_HOST_DEVICE T log_softmax(T x) const { return x - highest - rest; }

  T highest = 0;
  T rest = 0;
};

// Returns the cross-entropy of `label` and logistic(x), in a form that cannot overflow.
template <typename T>
FLOTILLA_HOST_DEVICE T logistic_loss(T x, T label) {
  return rectified(x) - x * label + std::log1p(std::exp(-std::abs(x)));
}

}  // namespace flotilla

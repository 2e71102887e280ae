// Formulas that several kernels share.
#pragma once

#include <cmath>

#include "flotilla/runtime/host_device.h"

namespace flotilla {

// max(x, 0), which lets a NaN through so that it is noticed.
template <typename T>
FLOTILLA_HOST_DEVICE T rectified(T x) {
  return x < 0 ? T{0} : x;
}

template <typename T>
FLOTILLA_HOST_DEVICE T logistic(T x) {
  return 1 / (1 + std::exp(-x));
}

// The cross-entropy of `label` and logistic(x), in a form that cannot overflow.
template <typename T>
FLOTILLA_HOST_DEVICE T logistic_loss(T x, T label) {
  return rectified(x) - x * label + std::log1p(std::exp(-std::abs(x)));
}

}  // namespace flotilla

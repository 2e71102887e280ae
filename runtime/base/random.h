#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

#include "flotilla/runtime/base/host_device.h"

namespace flotilla {

// A counter-based random generator: a draw depends on the key and on its counter, never on earlier
// draws. It has no state that changes, so any thread may use it.
class Random {
 public:
  FLOTILLA_HOST_DEVICE explicit Random(uint64_t key) : key_(key) {}

  // Returns an independent generator for one part of the whole, such as a row or an epoch.
  FLOTILLA_HOST_DEVICE Random fork(uint64_t part) const { return Random(mix(bits(part) + key_)); }

  // Returns SplitMix64's output at position `counter`.
  FLOTILLA_HOST_DEVICE uint64_t bits(uint64_t counter) const {
    return mix(key_ + (counter + 1) * 0x9e3779b97f4a7c15);
  }

  // Returns a uniform draw from [0, 1).
  FLOTILLA_HOST_DEVICE double uniform(uint64_t counter) const {
    return static_cast<double>(bits(counter) >> 11) * 0x1p-53;
  }

  // Returns a standard normal draw, by the Box-Muller transform.
  FLOTILLA_HOST_DEVICE double normal(uint64_t counter) const {
    return std::sqrt(-2 * std::log(1 - uniform(2 * counter))) *
           std::cos(2 * std::numbers::pi * uniform(2 * counter + 1));
  }

 private:
  FLOTILLA_HOST_DEVICE static uint64_t mix(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }

  uint64_t key_;
};

// The distribution that a parameter's initial values are drawn from.
struct Distribution {
  enum class Kind { kConstant, kUniform, kNormal, kTruncatedNormal };

  // Returns `location` for a constant. Otherwise it returns location + scale * x, where x is a
  // uniform draw from [0, 1) or a standard normal draw, which if truncated is from -2 to 2.
  FLOTILLA_HOST_DEVICE double draw(const Random& random, uint64_t element) const {
    if (kind == Kind::kConstant) return location;
    for (uint64_t attempt = 0; kind == Kind::kTruncatedNormal; ++attempt) {
      const double x = random.fork(attempt).normal(element);
      if (x >= -2 && x <= 2) return location + scale * x;
    }
    return location +
           scale * (kind == Kind::kUniform ? random.uniform(element) : random.normal(element));
  }

  Kind kind = Kind::kConstant;
  double location = 0;
  double scale = 0;
};

}  // namespace flotilla

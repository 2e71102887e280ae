#pragma once

#include <array>
#include <bit>
#include <cmath>

#include "flotilla/trainer/data/schema/schema.h"

namespace flotilla {

// A number that is the sum of two doubles, of which `low` holds what `high` has rounded away.
struct WideDouble {
  // This is Dekker's exact product. A fused multiply-add would be a slow call in a portable build.
  static WideDouble product(double a, double b) {
    const auto upper_half = [](double x) {
      const double scaled = x * (1 + 0x1p27);
      return scaled - (scaled - x);
    };
    const double a_high = upper_half(a);
    const double b_high = upper_half(b);
    const double a_low = a - a_high;
    const double b_low = b - b_high;
    return {a * b, a_high * b_high - a * b + a_high * b_low + a_low * b_high + a_low * b_low};
  }

  // This is Knuth's exact sum.
  void add(double term) {
    const double sum = high + term;
    const double taken = sum - high;
    low += (high - (sum - taken)) + (term - taken);
    high = sum;
  }

  double high = 0;
  double low = 0;
};

// Adds up doubles as integers, with a bucket for every 32 powers of 2, so that their order cannot
// matter. It takes terms up to the square of the largest float32, and drops those below 2^-255.
class ExactSum {
 public:
  using Message = google::protobuf::RepeatedField<int64_t>;

  void add(double term, int64_t times = 1) {
    const auto bits = std::bit_cast<uint64_t>(term);
    const int place = static_cast<int>((bits >> kFractionBits) & 0x7ff) - kLowestExponent;
    if (place < 0) return;
    constexpr int64_t kLeadingBit = int64_t{1} << kFractionBits;
    const int64_t mantissa = static_cast<int64_t>(bits & (kLeadingBit - 1)) | kLeadingBit;
    const int64_t scale = int64_t{1} << (place % kBucketExponents);
    buckets_[place / kBucketExponents] += Integer{term < 0 ? -mantissa : mantissa} * scale * times;
  }

  void merge(const Message& other);
  void write_to(Message& message) const;
  WideDouble value() const;

 private:
  __extension__ using Integer = __int128;

  static constexpr int kFractionBits = 52;
  static constexpr int kExponentBias = 1023;
  static constexpr int kLowestExponent = kExponentBias - 255;
  static constexpr int kBucketExponents = 32;

  std::array<Integer, 17> buckets_ = {};
};

// Gathers a mean and a deviation, whose bits depend neither on the order of the values nor on how
// those were shared out.
class Moments {
 public:
  using Message = proto::RowSurvey::Moments;

  // The value must be within float32's range. It skips a missing value, which is NaN.
  void add(double x, int64_t times = 1) {
    if (std::isnan(x)) return;
    count_ += times;
    sum_.add(x, times);
    const WideDouble square = WideDouble::product(x, x);
    squares_.add(square.high, times);
    squares_.add(square.low, times);
    lowest_ = std::min(lowest_, x);
    highest_ = std::max(highest_, x);
  }

  void merge(const Message& other);
  Message message() const;

  // The deviation is 1 if the values are all the same.
  Schema::Scaling scaling() const;

  // Returns whether the values are many, and are just the whole numbers of some range.
  bool are_consecutive() const;

 private:
  int64_t count_ = 0;
  double lowest_ = HUGE_VAL;
  double highest_ = -HUGE_VAL;
  ExactSum sum_;
  ExactSum squares_;
};

}  // namespace flotilla

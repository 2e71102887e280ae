#pragma once

#include <cmath>

#include "flotilla/trainer/data/schema/schema.h"

namespace flotilla {

// Gathers a mean and a deviation. Its sums have about twice a double's precision, so once they are
// rounded, the results do not depend on the order of the values or on how those were shared out.
class Moments {
 public:
  using Message = proto::RowSurvey::Moments;

  // It skips a missing value, which is NaN.
  void add(double x) {
    if (std::isnan(x)) return;
    ++count_;
    sum_.add(x, 0);
    const Wide square = Wide::product(x, x);
    squares_.add(square.high, square.low);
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
  // A number that is the sum of two doubles, of which `low` holds what `high` has rounded away.
  struct Wide {
    // This is Dekker's product. A fused multiply-add would be a slow call in a portable build.
    static Wide product(double a, double b) {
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
    void add(double other_high, double other_low) {
      const double sum = high + other_high;
      const double taken = sum - high;
      low += (high - (sum - taken)) + (other_high - taken) + other_low;
      high = sum;
    }

    double high = 0;
    double low = 0;
  };

  int64_t count_ = 0;
  Wide sum_;
  Wide squares_;
  double lowest_ = HUGE_VAL;
  double highest_ = -HUGE_VAL;
};

}  // namespace flotilla

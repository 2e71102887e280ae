#include "flotilla/trainer/data/schema_factory/moments.h"

namespace flotilla {

void Moments::merge(const Message& other) {
  if (other.count() == 0) return;
  count_ += other.count();
  sum_.add(other.sum_high(), other.sum_low());
  squares_.add(other.squares_high(), other.squares_low());
  lowest_ = std::min(lowest_, other.lowest());
  highest_ = std::max(highest_, other.highest());
}

Moments::Message Moments::message() const {
  Message message;
  message.set_count(count_);
  message.set_sum_high(sum_.high);
  message.set_sum_low(sum_.low);
  message.set_squares_high(squares_.high);
  message.set_squares_low(squares_.low);
  message.set_lowest(lowest_);
  message.set_highest(highest_);
  return message;
}

Schema::Scaling Moments::scaling() const {
  Schema::Scaling result;
  result.set_deviation(1);
  if (count_ != 0) result.set_mean(lowest_ + 0.0);
  if (count_ == 0 || lowest_ == highest_) return result;
  const auto count = static_cast<double>(count_);
  result.set_mean((sum_.high + sum_.low) / count);

  // The variance is (count * squares - sum * sum) / count^2, and the two terms may nearly cancel.
  Wide sum;
  sum.add(sum_.high, 0);
  sum.add(sum_.low, 0);
  Wide spread = Wide::product(count, squares_.high);
  const Wide sum_squared = Wide::product(sum.high, sum.high);
  spread.add(-sum_squared.high, count * squares_.low - sum_squared.low - 2 * sum.high * sum.low);
  const double deviation = std::sqrt(std::max(spread.high + spread.low, 0.0)) / count;
  result.set_deviation(deviation > 0 ? deviation : 1);
  return result;
}

bool Moments::are_consecutive() const {
  constexpr int64_t kTellingCount = 100;
  const auto count = static_cast<double>(count_);
  const double expected = std::sqrt((count * count - 1) / 12);
  return count_ >= kTellingCount && highest_ - lowest_ == count - 1 &&
         std::abs(scaling().deviation() - expected) < 1e-9 * expected;
}

}  // namespace flotilla

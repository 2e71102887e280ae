#include "flotilla/trainer/data/schema_factory/moments.h"

namespace flotilla {

void ExactSum::merge(const Message& other) {
  for (int i = 0; i + 1 < other.size(); i += 2)
    buckets_.at(i / 2) += (Integer{other[i + 1]} << 64) + static_cast<uint64_t>(other[i]);
}

void ExactSum::write_to(Message& message) const {
  for (const Integer bucket : buckets_) {
    message.Add(static_cast<int64_t>(bucket));
    message.Add(static_cast<int64_t>(bucket >> 64));
  }
}

WideDouble ExactSum::value() const {
  // A double holds a third of a bucket exactly.
  constexpr Integer kThird = Integer{1} << 43;
  WideDouble sum;
  int exponent = kLowestExponent - kExponentBias - kFractionBits;
  for (const Integer bucket : buckets_) {
    Integer unit = 1;
    for (Integer rest = bucket; rest != 0; rest /= kThird) {
      sum.add(std::ldexp(static_cast<double>(rest % kThird * unit), exponent));
      if (rest / kThird != 0) unit *= kThird;
    }
    exponent += kBucketExponents;
  }
  WideDouble normal{sum.high};
  normal.add(sum.low);
  return normal;
}

void Moments::merge(const Message& other) {
  if (other.count() == 0) return;
  count_ += other.count();
  sum_.merge(other.sum());
  squares_.merge(other.squares());
  lowest_ = std::min(lowest_, other.lowest());
  highest_ = std::max(highest_, other.highest());
}

Moments::Message Moments::message() const {
  Message message;
  message.set_count(count_);
  sum_.write_to(*message.mutable_sum());
  squares_.write_to(*message.mutable_squares());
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
  const WideDouble sum = sum_.value();
  const WideDouble squares = squares_.value();
  result.set_mean(sum.high / count);

  // The variance is (count * squares - sum * sum) / count^2, and the two terms may nearly cancel.
  WideDouble spread = WideDouble::product(count, squares.high);
  const WideDouble sum_squared = WideDouble::product(sum.high, sum.high);
  spread.add(-sum_squared.high);
  spread.add(count * squares.low - sum_squared.low - 2 * sum.high * sum.low);
  const double deviation = std::sqrt(std::max(spread.high + spread.low, 0.0)) / count;
  result.set_deviation(deviation > 0 ? deviation : 1);
  return result;
}

bool Moments::are_consecutive() const {
  constexpr int64_t kTellingCount = 100;
  const auto count = static_cast<double>(count_);
  const double expected = std::sqrt((count * count - 1) / 12);
  // A time in seconds since 1970 may count up by one too.
  constexpr double kEarliestTime = 1e9;
  return count_ >= kTellingCount && lowest_ < kEarliestTime && highest_ - lowest_ == count - 1 &&
         std::abs(scaling().deviation() - expected) < 1e-9 * expected;
}

}  // namespace flotilla

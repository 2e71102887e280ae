#include "flotilla/trainer/data/schema/value_sizes.h"

#include <algorithm>
#include <map>

namespace flotilla {

void ValueSizes::merge(const proto::ValueSizes& other) {
  if (other.least_power() > least_power_) raise_least_power(other.least_power());
  for (int i = 0; i < std::min(other.ids_size(), other.powers_size()); ++i)
    raise(other.ids(i), other.powers(i));
}

void ValueSizes::add_outsized(const ValueSizes& other) {
  const int clipped = least_power_ + std::ilogb(kLargestValue);
  ValueSizes outsized;
  for (const auto& [id, power] : other.powers_) {
    if (power >= clipped && !powers_.contains(id)) outsized.raise(id, power);
  }
  merge(outsized.message());
}

proto::ValueSizes ValueSizes::message() const {
  proto::ValueSizes message;
  message.set_least_power(least_power_);
  for (const auto& [id, power] : std::map<int64_t, int>(powers_.begin(), powers_.end())) {
    message.add_ids(id);
    message.add_powers(power);
  }
  return message;
}

double ValueSizes::scaled(int64_t id, double value) const {
  const auto found = powers_.find(id);
  const int power = found == powers_.end() ? least_power_ : found->second;
  return std::clamp(power == 0 ? value : std::ldexp(value, -power), -kLargestValue, kLargestValue);
}

void ValueSizes::raise(int64_t id, int power) {
  constexpr size_t kMostIds = 1 << 16;
  if (power <= least_power_) return;
  int& known = powers_[id];
  known = std::max(known, power);
  while (powers_.size() > kMostIds) {
    raise_least_power(std::ranges::min_element(powers_, {}, [](const auto& entry) {
                        return entry.second;
                      })->second);
  }
}

void ValueSizes::raise_least_power(int power) {
  least_power_ = power;
  absl::erase_if(powers_, [&](const auto& entry) { return entry.second <= power; });
}

}  // namespace flotilla

#include "flotilla/pserver/policy/ssp_policy.h"

#include <algorithm>

namespace flotilla {

bool SspPolicy::admits(int rank, int64_t step, const AwayRanks& away) const {
  if (step < steps_[rank]) return true;  // A trainer that has rejoined is going over old ground.
  expect_step(rank, step, steps_[rank]);
  return too_far_behind(step, away).empty();
}

void SspPolicy::push(int rank, Message message) {
  ++steps_[rank];
  AsyncPolicy::push(rank, std::move(message));
}

int64_t SspPolicy::regroup() {
  std::ranges::fill(steps_, std::ranges::max(steps_));
  return steps_.front();
}

std::vector<int> SspPolicy::awaited(const AwayRanks& away) const {
  int64_t foremost = 0;
  for (size_t rank = 0; rank < steps_.size(); ++rank) {
    if (!away[rank]) foremost = std::max(foremost, steps_[rank]);
  }
  return too_far_behind(foremost, away);
}

std::vector<int> SspPolicy::too_far_behind(int64_t step, const AwayRanks& away) const {
  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(steps_); ++rank) {
    if (!away[rank] && step - steps_[rank] > staleness_) ranks.push_back(rank);
  }
  return ranks;
}

}  // namespace flotilla

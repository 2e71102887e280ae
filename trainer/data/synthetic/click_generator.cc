#include "flotilla/trainer/data/synthetic/click_generator.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "flotilla/ops/support/scalar_math.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/random.h"

namespace flotilla {
namespace {

constexpr int kNumbers = 13;
constexpr int kSlots = 26;
constexpr int64_t kIdsPerSlot = 38'462;  // The slots have a million ids in all.
constexpr double kZipfExponent = 1.1;
constexpr double kMissingShare = 0.05;

// The constants of the hidden model.
constexpr double kBias = -1.6;
constexpr double kNumberScale = 0.15;
constexpr double kIdScale = 0.25;
constexpr int kInteractingSlots = 4;  // Every pair of these first slots interacts.
constexpr int kLatentWidth = 2;
constexpr ptrdiff_t kLatentIds = 16;  // Rarer ids share one vector, so that it can be learnt.
constexpr double kInteractionScale = 0.35;

// Returns a uniform draw with mean 0 and variance 1, which is cheaper than a normal draw.
double centred(const Random& random, uint64_t counter) {
  return (2 * random.uniform(counter) - 1) * std::numbers::sqrt3;
}

}  // namespace

ClickGenerator::ClickGenerator(uint64_t seed) : random_(hash_text("clicks", seed)) {
  double sum = 0;
  for (int rank = 1; rank <= kIdsPerSlot; ++rank) {
    cumulative_.push_back(sum += std::pow(rank, -kZipfExponent));
  }
  for (double& chance : cumulative_) chance /= sum;
}

ClickGenerator::Click ClickGenerator::append_row(int64_t row, std::string& text) const {
  const Random hidden(hash_text("the hidden model"));
  const Random random = random_.fork(row);
  uint64_t draws = 0;
  const size_t label_at = text.size();
  text += '0';

  double logit = kBias;
  for (int c = 0; c < kNumbers; ++c) {
    text += '\t';
    double log_count = 0;
    if (random.uniform(draws++) >= kMissingShare) {
      const auto count = static_cast<int64_t>(std::expm1(4 * random.uniform(draws++)));
      fmt::format_to(std::back_inserter(text), "{}", count);
      log_count = std::log1p(count);
    }
    logit += kNumberScale * centred(hidden, c) * (log_count - 1.8);
  }
  std::array<double, kLatentWidth> latent_sum = {};
  for (int slot = 0; slot < kSlots; ++slot) {
    const auto rank =
        std::ranges::upper_bound(cumulative_, random.uniform(draws++)) - cumulative_.begin();
    const Random id = hidden.fork(slot * kIdsPerSlot + rank);
    // An odd factor keeps the names distinct, and hides their order.
    fmt::format_to(std::back_inserter(text), "\t{:08x}",
                   static_cast<uint32_t>((slot * kIdsPerSlot + rank + 1) * 0x9e3779b1));
    logit += kIdScale * centred(id, 0);
    for (int k = 0; slot < kInteractingSlots && k < kLatentWidth; ++k) {
      const double latent =
          centred(hidden.fork(slot * kIdsPerSlot + std::min(rank, kLatentIds)), k + 1);
      logit += kInteractionScale * latent * latent_sum[k];
      latent_sum[k] += latent;
    }
  }
  text += '\n';

  const double probability = logistic(logit);
  const bool clicked = random.uniform(draws) < probability;
  if (clicked) text[label_at] = '1';
  return {probability, clicked};
}

}  // namespace flotilla

#include "flotilla/pserver/checkpoint/chain_policy.h"

namespace flotilla {
namespace {

uint64_t total_of(const proto::ChainLink& link, uint64_t (proto::CheckpointPart::*field)() const) {
  uint64_t total = 0;
  for (const proto::CheckpointPart& part : link.parts()) total += (part.*field)();
  return total;
}

}  // namespace

bool is_worth_extending(const Chain& chain) {
  using Part = proto::CheckpointPart;
  if (chain.empty() || chain.size() >= kMostChainLinks) return false;
  const uint64_t whole = total_of(chain.back(), &Part::whole_bytes);
  // Every link has all the dense values, so a delta would save little.
  if (2 * total_of(chain.back(), &Part::dense_bytes) >= whole) return false;
  // The next delta is expected to be as large as the last.
  uint64_t bytes = chain.size() > 1 ? total_of(chain.back(), &Part::bytes) : 0;
  for (const proto::ChainLink& link : chain) bytes += total_of(link, &Part::bytes);
  return chain.size() == 1 || bytes <= 2 * whole;
}

std::set<int64_t> checkpoints_to_keep(
    std::span<const int64_t> numbers, int keep,
    const std::function<std::vector<int64_t>(int64_t)>& links_of) {
  std::set<int64_t> kept;
  bool lacks_a_spare = keep > 1;
  int64_t newest_base = 0;
  for (int rank = 0; rank < std::ssize(numbers); ++rank) {
    const int64_t number = numbers[rank];
    const bool is_spare = number < newest_base && std::exchange(lacks_a_spare, false);
    if (kept.contains(number) || (rank >= keep && !is_spare)) continue;
    const std::vector<int64_t> links = links_of(number);
    kept.insert(links.begin(), links.end());
    if (rank == 0) newest_base = links.front();
  }
  return kept;
}

}  // namespace flotilla

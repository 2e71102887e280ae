// Keeps the chains of checkpoints short enough to load, and few enough to store.
#pragma once

#include <functional>
#include <set>

#include "flotilla/pserver/snapshot/chain.h"

namespace flotilla {

inline constexpr size_t kMostChainLinks = 64;

// Returns whether the next checkpoint should be a delta on this chain. Otherwise it is whole, and
// starts a new chain.
bool is_worth_extending(const Chain& chain);

// Returns which of these checkpoints, which come newest first, must stay: the first `keep`, and all
// that those are built on. If `keep` is above 1, at least one shares no file with the first.
// `links_of` gives the numbers of a checkpoint's chain, from the whole link to its own.
std::set<int64_t> checkpoints_to_keep(std::span<const int64_t> numbers, int keep,
                                      const std::function<std::vector<int64_t>(int64_t)>& links_of);

}  // namespace flotilla

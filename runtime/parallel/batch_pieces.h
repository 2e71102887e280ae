// Splits a batch among places, and joins their results.
#pragma once

#include <vector>

#include "flotilla/runtime/executor.h"
#include "flotilla/runtime/program/program_desc.h"

namespace flotilla {

// Splits a feed into up to `places` feeds with nearly equal numbers of consecutive examples. Only
// an empty batch gives an empty piece. An input whose first dimension is fixed in `block` goes
// whole to every piece.
std::vector<Feed> split_feed(Feed feed, const BlockDesc& block, int places);

// Undoes split_feed. Throws if an input whose first dimension is fixed differs between the pieces.
Feed join_feeds(const std::vector<Feed>& pieces, const BlockDesc& block);

// Returns the rows of one or more host tensors, one tensor after another, with their offsets joined
// too.
Tensor join_rows(const std::vector<const Tensor*>& pieces);

}  // namespace flotilla

// Cutting a batch among places, and joining what they give.
#pragma once

#include <vector>

#include "flotilla/runtime/executor.h"
#include "flotilla/runtime/program/program_desc.h"

namespace flotilla {

// Up to `places` feeds with nearly equal runs of the examples. Only an empty batch gives an empty
// piece. An input whose first dimension is fixed in `block` goes whole to each.
std::vector<Feed> split_feed(const Feed& feed, const BlockDesc& block, int places);

// One after the other, with their offsets.
Tensor join_rows(const std::vector<const Tensor*>& pieces);

}  // namespace flotilla

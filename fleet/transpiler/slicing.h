// Fleet's rules for cutting dense parameters and dealing them out to servers.
#pragma once

#include <vector>

#include "flotilla/trainer/remote/placement.h"

namespace flotilla {

inline constexpr int64_t kMinBlockSize = 8192;

// The number of rows in each block. There is at most one block for each server, and one for each
// `min_block_size` elements.
std::vector<int64_t> block_rows(const Shape& shape, int server_count,
                                int64_t min_block_size = kMinBlockSize);

// Deals the blocks round robin, in the order of the parameters' names. Every server holds a part of
// every table.
Placement place_parameters(const std::vector<VarDesc>& parameters, int server_count);

}  // namespace flotilla

// Fleet's rules for cutting dense parameters and dealing them out to servers.
#pragma once

#include <vector>

#include "flotilla/fleet/strategy.h"
#include "flotilla/pserver/protocol/placement.h"

namespace flotilla {

// The number of rows in each block. There is at most one block for each server, and one for each
// `min_block_size` elements.
std::vector<int64_t> block_rows(const Shape& shape, int server_count, int64_t min_block_size);

// The pieces of each of these parameters. Every server holds a part of every table. Positions are
// not set.
void place_parameters(Placement& parameters, int server_count, const DistributedStrategy& strategy);

}  // namespace flotilla

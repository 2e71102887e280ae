// Decides which servers hold each parameter and its optimizer state. The rules for slicing dense
// parameters into blocks, and the blocks' names, are those of Paddle's Fleet.
#pragma once

#include <vector>

#include "flotilla/fleet/strategy.h"
#include "flotilla/fleet/transpiler/transpiler.h"
#include "flotilla/pserver/protocol/placement.h"

namespace flotilla {

// Returns the number of rows in each block of a dense parameter. There is at most one block for
// each server, and at most one for each `min_block_size` elements.
std::vector<int64_t> block_rows(const Shape& shape, int server_count, int64_t min_block_size);

// Places every parameter of these programs, and all the state of their optimizers and learning
// rates. Every server holds a part of every table. Throws if a dense parameter's size is unknown,
// or if a startup program does not initialise a parameter.
Placement place_on_servers(const std::vector<ProgramPair>& programs, int server_count,
                           const DistributedStrategy& strategy);

}  // namespace flotilla

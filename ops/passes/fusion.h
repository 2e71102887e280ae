// The fusion passes, which replace a chain of ops with one op that does the same work in fewer
// trips through memory. They change no bit of any result. A chain is left alone if something else,
// such as a fetch, reads a value that passes along it.
#pragma once

#include "flotilla/runtime/program/program_desc.h"

namespace flotilla {

// Replaces each gather_rows, and the sum-pooling and the concat that follow it, with one pool_rows.
// scatter_rows then reads the gradient of that op's whole result. It must run after merge_lookups,
// which creates gather_rows and scatter_rows.
void fuse_pooling(BlockDesc& block);

// Replaces each mul, the addition of a bias that follows it and any relu after that with one fc op.
void fuse_fully_connected(BlockDesc& block);

}  // namespace flotilla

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

// Removes each sum that has one term, or the same terms as an earlier sum.
void drop_repeated_sums(BlockDesc& block);

// Replaces the pooling, squares and sums of many slots, and their gradients, with a few ops that
// each take all the slots. It must run after the two passes above.
void fuse_slot_sums(BlockDesc& block);

// Replaces each mul, the addition of a bias that follows it and any relu after that with one fc op.
void fuse_fully_connected(BlockDesc& block);

}  // namespace flotilla

#pragma once

#include "flotilla/runtime/program/program_desc.h"

namespace flotilla {

// After merge_lookups, makes one pool_rows of each gather_rows with the sum-pooling and the concat
// that follow it, wherever nothing else reads what passes between them. scatter_rows then reads the
// gradient of the whole. It changes no result.
void fuse_pooling(BlockDesc& block);

}  // namespace flotilla

#pragma once

#include "flotilla/runtime/program/batch_dependence.h"
#include "flotilla/runtime/program/program_desc.h"

namespace flotilla {

// Follows the batch through the block's ops. A parameter's gradient depends on it as the loss does.
// An op that this does not know, such as a user's, is taken to treat each row by itself if it keeps
// the number of rows.
BatchDependences analyse_batch_dependence(const BlockDesc& block);

}  // namespace flotilla

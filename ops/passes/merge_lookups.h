#pragma once

#include "flotilla/runtime/program/program_desc.h"

namespace flotilla {

// Makes the look-ups of each table one look-up of a batch's distinct ids:
//
//   ids, index... = unique_ids(each slot's ids)
//   rows = lookup_table(table, ids)
//   each slot's result = gather_rows(rows, index)
//   table@GRAD = scatter_rows(ids, index..., the results' gradients)
//
// Look-ups whose ids come from the feed alone move to the front, side by side, so that one round
// trip to the servers can serve them all. Merging twice changes nothing.
void merge_lookups(BlockDesc& block);

}  // namespace flotilla

#pragma once

#include "flotilla/runtime/program.h"
#include "flotilla/runtime/program/program_desc.h"

namespace flotilla {

// Replaces all the look-ups in each table with one look-up of the batch's distinct ids:
//
//   ids, index... = unique_ids(each slot's ids)
//   rows = lookup_table(table, ids)
//   each slot's result = gather_rows(rows, index)
//   table@GRAD = scatter_rows(ids, index..., the results' gradients)
//
// A look-up whose ids come from the feed alone moves to the front of the block. Such look-ups end
// up next to each other, so one round trip to the servers can serve them all. Running the pass a
// second time changes nothing.
void merge_lookups(BlockDesc& block);

// Returns a copy of a training program whose steps give their ids no sightings. It is for rows that
// have been trained on before.
Program without_sightings(const Program& program);

}  // namespace flotilla

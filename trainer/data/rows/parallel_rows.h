#pragma once

#include "flotilla/runtime/base/thread_team.h"
#include "flotilla/trainer/data/rows/row_cursor.h"

namespace flotilla {

// Calls `use(member, row)` once for each row that the cursor has left, on the first `members` of a
// team. They take turns to read a chunk of rows, so which member gets a row depends on timing, but
// each gets its rows in rising order. If the cursor or `use` throws, this throws what a single
// thread would have met first.
void use_rows_in_parallel(RowCursor& cursor, ThreadTeam& team, int members,
                          const std::function<void(int, const RowText&)>& use);

}  // namespace flotilla

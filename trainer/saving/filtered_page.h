#pragma once

#include "flotilla/pserver/snapshot/value_writer.h"

namespace flotilla {

// Returns those of a page's rows that the filter keeps, with these contents. The page is one of
// `table`, and has its training state.
TablePage filtered_page(const TablePage& page, const VarDesc& table, const RowFilter& filter,
                        TableContents contents);

}  // namespace flotilla

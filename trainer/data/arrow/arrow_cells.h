// Turns Arrow's fields into columns, and its arrays into cells.
#pragma once

#include <arrow/type_fwd.h>

#include <functional>

#include "flotilla/trainer/data/schema/cell.h"
#include "flotilla/trainer/data/tables/table_library.h"

namespace flotilla {

// Appends the columns that a field gives.
void add_table_columns(const arrow::Field& field, std::vector<TableColumn>& columns);

// Adds the cells of an array's rows, from `first` on, to one packed row each. A missing value has
// no cell.
using CellPacker = std::function<void(int64_t first, std::span<PackedRow> rows)>;

// Returns the packer of a field's array, or null if none of it is read. It takes an entry of
// `cell_columns` for each column of the field, as TableFile::start describes them.
CellPacker make_cell_packer(const std::shared_ptr<arrow::Array>& array,
                            std::span<const int>& cell_columns);

}  // namespace flotilla

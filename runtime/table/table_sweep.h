#pragma once

#include <string>
#include <variant>

#include "flotilla/runtime/table/sparse_table.h"

namespace flotilla {

// One pass over all the rows of a job's tables, which every holder of their rows makes once.
struct TableSweep {
  // Sweeps `rows`, which belong to the table of this name, unless the sweep is for another.
  void apply(const std::string& name, SparseTable& rows) const {
    if (!table.empty() && table != name) return;
    if (const auto* options = std::get_if<ShrinkOptions>(&work)) {
      rows.shrink(*options);
    } else {
      rows.mark_saved(std::get<RowFilter>(work));
    }
  }

  // It is a shrink, or else it marks the rows that a filter keeps as saved.
  std::variant<ShrinkOptions, RowFilter> work;
  std::string table = {};  // If it is empty, the sweep is for every table.
};

}  // namespace flotilla

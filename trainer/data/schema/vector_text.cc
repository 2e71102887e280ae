#include "flotilla/trainer/data/schema/vector_text.h"

#include "flotilla/runtime/base/fail.h"
#include "flotilla/trainer/data/schema/cell_values.h"
#include "flotilla/trainer/data/schema/schema.h"

namespace flotilla {

const std::vector<Cell>& VectorText::cells_of(const Cell& cell) {
  cells_.clear();
  const std::vector<std::string_view>& parts = parts_.split(cell.text, ',');
  if (!cell.text.starts_with('(') || parts.size() != 3 || !is_bracketed_list(parts[1])) {
    for (const std::string_view part : parts)
      cells_.emplace_back(cell.column, part, Cell::Kind::kItem);
    return cells_;
  }
  const std::vector<std::string_view>& indices = indices_.split(parts[1], ',');
  const std::vector<std::string_view>& values = values_.split(parts[2], ',');
  if (indices.size() != values.size())
    fail(ErrorCode::kBadData, "{} does not have an index for each value", quote(cell.text));
  packed_.clear();
  packed_.add({cell.column, bytes_of_value(parse_id(parts[0])), Cell::Kind::kVectorSize});
  for (size_t i = 0; i < indices.size(); ++i) {
    const Cell::Entry entry{parse_id(indices[i]), parse_measurement(values[i])};
    if (entry.value != 0) packed_.add({cell.column, bytes_of_value(entry), Cell::Kind::kEntry});
  }
  unpack_row(packed_.bytes(), kMaxColumns, cells_);
  return cells_;
}

}  // namespace flotilla

#include "flotilla/trainer/data/schema/cell.h"

#include "flotilla/runtime/base/fail.h"

namespace flotilla {
namespace {

bool has_size_of_its_kind(Cell::Kind kind, size_t size) {
  static_assert(sizeof(double) == sizeof(int64_t));
  if (kind <= Cell::Kind::kItem) return true;
  if (kind == Cell::Kind::kCount) return size == sizeof(uint16_t);
  if (kind == Cell::Kind::kEntry) return size == sizeof(Cell::Entry);
  return kind < Cell::Kind::kEntry && size == sizeof(double);
}

[[noreturn]] void fail_damaged_row() { fail(ErrorCode::kBadData, "the row is damaged"); }

}  // namespace

void unpack_row(std::string_view bytes, int columns, std::vector<Cell>& cells) {
  const auto take = [&](auto value) {
    if (bytes.size() < sizeof value) fail_damaged_row();
    std::memcpy(&value, &bytes.front(), sizeof value);
    bytes.remove_prefix(sizeof value);
    return value;
  };
  for (int column = 0; !bytes.empty();) {
    const PackedCellHead head = take(PackedCellHead{});
    const auto kind = static_cast<Cell::Kind>(head.kind);
    const uint32_t size = head.size == PackedCellHead::kLongText ? take(uint32_t{}) : head.size;
    column = head.column_step == PackedCellHead::kFarColumn ? take(uint16_t{})
                                                            : column + head.column_step;
    if (size > bytes.size() || column >= columns || !has_size_of_its_kind(kind, size))
      fail_damaged_row();
    cells.emplace_back(column, bytes.substr(0, size), kind);
    bytes.remove_prefix(size);
  }
}

}  // namespace flotilla

#include "flotilla/trainer/data/schema/cell.h"

namespace flotilla {
namespace {

bool has_size_of_its_kind(Cell::Kind kind, size_t size) {
  switch (kind) {
    case Cell::Kind::kText:
    case Cell::Kind::kItem:
      return true;
    case Cell::Kind::kNumber:
      return size == sizeof(double);
    case Cell::Kind::kVectorSize:
      return size == sizeof(int64_t);
    case Cell::Kind::kEntry:
      return size == sizeof(Cell::Entry);
  }
  return false;
}

}  // namespace

bool is_packed_row(std::string_view bytes, int columns) {
  const auto take = [&](auto& value) {
    if (bytes.size() < sizeof value) return false;
    std::memcpy(&value, bytes.data(), sizeof value);
    bytes.remove_prefix(sizeof value);
    return true;
  };
  while (!bytes.empty()) {
    PackedCellHead head{};
    if (!take(head)) return false;
    uint32_t size = head.size;
    if (size == PackedCellHead::kLongText && !take(size)) return false;
    if (size > bytes.size() || head.column >= columns || !has_size_of_its_kind(head.kind, size))
      return false;
    bytes.remove_prefix(size);
  }
  return true;
}

}  // namespace flotilla

// The form in which every format, whether text or a table, hands its values to the row parser. The
// Arrow module includes this file too, so it needs no other part of Flotilla.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

namespace flotilla {

// One value of a column. A row may have any number of cells for one column.
struct Cell {
  enum class Kind : uint8_t {
    kText,        // Text as a CSV file would have it, which may spell a number or a whole list.
    kItem,        // The text of one item of a list.
    kNumber,      // The bytes of a double.
    kVectorSize,  // The bytes of an int64_t. It begins a sparse vector, whose entries follow.
    kEntry        // The bytes of an Entry.
  };
  struct Entry {
    int64_t index;
    double value;
  };

  Cell(int position, std::string_view bytes, Kind of_kind = Kind::kText)
      : column(position), kind(of_kind), text(bytes) {}

  bool is_text() const { return kind <= Kind::kItem; }

  // Returns the value of a cell that is not text.
  template <typename T>
  T as() const {
    T value;
    std::memcpy(&value, &text.front(), sizeof value);
    return value;
  }

  int column;  // The column's position in the schema.
  Kind kind;
  std::string_view text;
};

// A table's row is packed as bytes, so that it can be shuffled and spooled as a line of text is.
// Each cell is this head and then its text.
struct PackedCellHead {
  uint16_t column;
  Cell::Kind kind;
  uint8_t size;  // With kLongText, a uint32_t follows the head and gives the size.

  static constexpr uint8_t kLongText = 255;
};

template <typename T>
std::string_view bytes_of_value(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Collects the packed cells of one row at a time.
class PackedRow {
 public:
  std::string_view bytes() const { return {buffer_.data(), size_}; }
  void clear() { size_ = 0; }

  [[gnu::always_inline]] void add(const Cell& cell) {
    const bool is_long = cell.text.size() >= PackedCellHead::kLongText;
    const auto size = static_cast<uint32_t>(cell.text.size());
    const PackedCellHead head{static_cast<uint16_t>(cell.column), cell.kind,
                              is_long ? PackedCellHead::kLongText : static_cast<uint8_t>(size)};
    const size_t most = size_ + sizeof head + sizeof size + size;
    if (most > buffer_.size()) buffer_.resize(2 * most);
    append(bytes_of_value(head));
    if (is_long) append(bytes_of_value(size));
    append(cell.text);
  }

 private:
  // Most cells are so short that two overlapping moves beat a call of memcpy.
  [[gnu::always_inline]] void append(std::string_view bytes) {
    char* end = &buffer_[size_];
    const size_t size = bytes.size();
    const auto move_ends = [&](size_t width) {
      std::memcpy(end, bytes.data(), width);
      std::memcpy(end + size - width, bytes.data() + size - width, width);
    };
    if (size >= 8 && size <= 16) {
      move_ends(8);
    } else if (size >= 4 && size < 8) {
      move_ends(4);
    } else {
      bytes.copy(end, size);
    }
    size_ += size;
  }

  std::string buffer_;
  size_t size_ = 0;
};

// Returns whether bytes from another process are a PackedRow's, for a schema of this many columns.
bool is_packed_row(std::string_view bytes, int columns);

// Moves the first cell from the bytes of a PackedRow to `cells`.
inline void take_packed_cell(std::string_view& bytes, std::vector<Cell>& cells) {
  const auto take = [&](auto& value) {
    std::memcpy(&value, &bytes.front(), sizeof value);
    bytes.remove_prefix(sizeof value);
  };
  PackedCellHead head{};
  take(head);
  uint32_t size = head.size;
  if (size == PackedCellHead::kLongText) take(size);
  cells.emplace_back(head.column, bytes.substr(0, size), head.kind);
  bytes.remove_prefix(size);
}

}  // namespace flotilla

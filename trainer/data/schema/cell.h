// The form in which every format, whether text or a table, hands its values to the row parser. The
// Arrow module includes this file too, so it needs no other part of Flotilla.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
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
    kCount,       // The bytes of a uint16_t. Most numbers in logs are small and whole.
    kVectorSize,  // The bytes of an int64_t. It begins a sparse vector, whose entries follow.
    kEntry,       // The bytes of an Entry.
    kWeight       // The text of the weight that a label carries. Tables have no such cell.
  };
  struct Entry {
    int64_t index;
    double value;
  };

  Cell(int position, std::string_view bytes, Kind of_kind = Kind::kText)
      : column(position), kind(of_kind), text(bytes) {}

  bool is_text() const { return kind <= Kind::kItem; }

  bool is_number() const { return kind == Kind::kNumber || kind == Kind::kCount; }

  // Returns the value of a cell that is a number.
  double number() const { return kind == Kind::kCount ? as<uint16_t>() : as<double>(); }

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

// Returns the number that the float's shortest decimal spells, which is what a CSV file would give.
inline double as_written(float value) {
  constexpr float kLargestPlainInteger = 1 << 24;
  if (!(std::abs(value) < kLargestPlainInteger)) {
    if (!std::isfinite(value)) return value;
  } else if (value == static_cast<float>(static_cast<int32_t>(value))) {
    return value;
  }
  std::array<char, 32> text;
  const char* end =
      std::to_chars(text.begin(), text.end(), value, std::chars_format::scientific).ptr;
  double number = 0;
  std::from_chars(text.data(), end, number);
  return number;
}

// A table's row is packed as bytes, so that it can be shuffled and spooled as a line of text is.
// Each cell is this head, then any fields that did not fit in it, and then its text.
struct PackedCellHead {
  uint8_t size;      // With kLongText, a uint32_t gives the size.
  uint8_t kind : 3;  // A Cell::Kind.
  // The distance from the last cell's column. With kFarColumn, a uint16_t gives the column.
  uint8_t column_step : 5;

  static constexpr uint8_t kLongText = 255;
  static constexpr uint8_t kFarColumn = 31;
};

template <typename T>
std::string_view bytes_of_value(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Collects the packed cells of one row at a time.
class PackedRow {
 public:
  std::string_view bytes() const { return {buffer_.data(), size_}; }
  void clear() {
    size_ = 0;
    column_ = 0;
  }

  [[gnu::always_inline]] void add(const Cell& cell) {
    using Head = PackedCellHead;
    const auto size = static_cast<uint32_t>(cell.text.size());
    const auto step = static_cast<uint32_t>(cell.column - column_);
    const Head head{static_cast<uint8_t>(std::min<uint32_t>(size, Head::kLongText)),
                    static_cast<uint8_t>(cell.kind),
                    static_cast<uint8_t>(std::min<uint32_t>(step, Head::kFarColumn))};
    column_ = static_cast<uint16_t>(cell.column);
    const size_t most = size_ + sizeof head + sizeof size + sizeof column_ + size;
    if (most > buffer_.size()) buffer_.resize(2 * most);
    char* end = put(bytes_of_value(head), &buffer_[size_]);
    if (size >= Head::kLongText) end = put(bytes_of_value(size), end);
    if (step >= Head::kFarColumn) end = put(bytes_of_value(column_), end);
    size_ = put(cell.text, end) - buffer_.data();
  }

 private:
  // Most cells are so short that a few overlapping moves beat a call of memcpy.
  [[gnu::always_inline]] static char* put(std::string_view bytes, char* to) {
    const size_t size = bytes.size();
    const char* from = bytes.data();
    if (size > 16) {
      std::memcpy(to, from, size);
    } else if (size >= 8) {
      std::memcpy(to, from, 8);
      std::memcpy(to + size - 8, from + size - 8, 8);
    } else if (size >= 4) {
      std::memcpy(to, from, 4);
      std::memcpy(to + size - 4, from + size - 4, 4);
    } else if (size != 0) {
      to[0] = from[0];
      to[size / 2] = from[size / 2];
      to[size - 1] = from[size - 1];
    }
    return to + size;
  }

  std::string buffer_;
  size_t size_ = 0;
  uint16_t column_ = 0;
};

// Appends the cells of a PackedRow's bytes, which may come from another process. Throws kBadData
// unless they are a row for a schema of this many columns.
void unpack_row(std::string_view bytes, int columns, std::vector<Cell>& cells);

}  // namespace flotilla

#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "flotilla/trainer/data/bytes/byte_source.h"
#include "flotilla/trainer/data/data_files.h"

namespace flotilla {

// The limit in bytes on a line, and on a row of several lines.
inline constexpr size_t kLongestLine = size_t{16} << 20;

inline std::string_view without_byte_order_mark(std::string_view line) {
  return line.starts_with("\xEF\xBB\xBF") ? line.substr(3) : line;
}

// The place in a file at which a line starts.
struct TextPosition {
  uint64_t offset = 0;
  int64_t lines_before = 0;
};

// Splits a stream or a string, which it owns, into lines. A line ends in LF, CRLF or CR, or at the
// end of the text. Only one thread may use a reader.
class LineReader {
 public:
  // `start` says where in its file the stream begins.
  LineReader(std::unique_ptr<ByteSource> stream, std::string name, TextPosition start = {});
  LineReader(std::string text, std::string name);

  // Returns the next line, which is valid until the next call, or nothing at the end. The line has
  // neither its ending nor a byte order mark, which joined files may have on any line.
  std::optional<std::string_view> next();

  // Returns a reader of a copy of the next lines, of which at most `count` are not empty. This
  // reader does not advance, but the last line that it gave may no longer be valid.
  LineReader preview(int count = 50);

  const std::string& name() const { return name_; }

  // Returns the number of the last line that `next` gave, counting from 1.
  int64_t line_number() const { return position_.lines_before; }

  // Returns where the next line starts.
  TextPosition position() const { return position_; }

 private:
  struct LineLength {
    size_t text;
    size_t with_ending;
  };

  std::optional<LineLength> measure_line(size_t skip);
  bool read_more();

  std::unique_ptr<ByteSource> stream_;
  std::string name_;
  std::string buffer_;
  size_t start_ = 0;  // Where the next line starts in `buffer_`.
  bool at_end_;
  TextPosition position_;
};

// Opens the lines of a file. The path is one of `files`, if they are given.
LineReader open_lines(const std::string& path, const DataFiles& files = {});

// Returns "<name>, line <number>", for messages.
std::string describe_line(std::string_view name, int64_t number);

}  // namespace flotilla

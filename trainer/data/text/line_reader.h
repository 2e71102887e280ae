#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "flotilla/trainer/data/text/byte_stream.h"

namespace flotilla {

inline constexpr size_t kLongestLine = size_t{16} << 20;

inline std::string_view without_byte_order_mark(std::string_view line) {
  return line.starts_with("\xEF\xBB\xBF") ? line.substr(3) : line;
}

// Where a line starts.
struct TextPosition {
  uint64_t offset = 0;
  int64_t lines_before = 0;
};

// Lines of text. A line ends in LF, CRLF or CR, or at the end of the text.
class LineReader {
 public:
  // The stream stands at `start`.
  explicit LineReader(std::unique_ptr<ByteStream> stream, TextPosition start = {});
  LineReader(std::string text, std::string name);

  // The next line, valid until the next call. It has neither its ending nor a byte order mark,
  // which files that were joined end to end may have on any line.
  std::optional<std::string_view> next();

  // A reader of the next few dozen lines, which this one has still to give.
  LineReader preview();

  const std::string& name() const { return name_; }
  bool is_plain_file() const { return stream_ && stream_->is_plain_file(); }

  // Of the last line returned, and of the one after it.
  int64_t line_number() const { return position_.lines_before; }
  TextPosition position() const { return position_; }

 private:
  std::optional<std::pair<size_t, size_t>> measure_line(size_t skip);
  bool read_more();

  std::unique_ptr<ByteStream> stream_;
  std::string name_;
  std::string buffer_;
  size_t start_ = 0;  // Of the next line in the buffer.
  bool at_end_;
  TextPosition position_;
};

// "<name>, line <number>"
std::string describe_line(std::string_view name, int64_t number);

}  // namespace flotilla

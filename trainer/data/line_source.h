// Lines of text files. A line ends in LF, CRLF or CR, or at the end of its file.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "flotilla/runtime/fail.h"

namespace flotilla {

inline constexpr size_t kLongestLine = size_t{16} << 20;

class LineSource {
 public:
  virtual ~LineSource() = default;

  // The next line without its ending, valid until the next call. Empty lines may be left out.
  virtual std::optional<std::string_view> next() = 0;

  // "<path>, line <number>" for the last line returned. It may be slow.
  virtual std::string where() const = 0;
};

// The position of the first line ending at or after `from`, or the size of the text.
size_t find_line_end(std::string_view text, size_t from);

// Throws if these bytes of the file cannot be text.
void expect_plain_text(std::string_view bytes, std::string_view path);

[[noreturn]] void fail_long_line(std::string_view path);

}  // namespace flotilla

// The one place that knows how CSV delimits and quotes its cells.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "flotilla/trainer/data/data_schema.h"

namespace flotilla {

// Splits rows of CSV into cells. It first cuts a row into fragments at every delimiter, 64 bytes at
// a time, which is all that most rows need. If the row has quotes, it then joins the fragments that
// lie within one quoted cell.
//
// A cell is quoted if it starts with a quote, after any spaces, tabs or line breaks. Two quotes in
// a quoted cell stand for one. So does \" if the row makes sense in no other way, since Spark
// writes that. A splitter reuses its buffers, so only one thread may use it.
class CellSplitter {
 public:
  enum class Quotes {
    kClosed,    // The row ends with this line.
    kOpen,      // The line ends inside a quoted cell, so the row continues on the next line.
    kMalformed  // The quotes break the rules of CSV.
  };

  explicit CellSplitter(const Delimiter& delimiter) : delimiter_(delimiter.text) {}

  const std::string& delimiter() const { return delimiter_; }

  // Returns the cells of a whole row, without their quotes or the spaces round them. The cells may
  // point into `row`, and are valid until the next call of any method.
  //
  // If the row's quotes are open or malformed, every delimiter ends a cell, and a cell loses only a
  // pair of quotes that encloses it.
  std::span<const std::string_view> split(std::string_view row);

  // Splits as `split` does if the quotes are malformed.
  std::span<const std::string_view> split_at_every_delimiter(std::string_view row);

  // Returns the state of the quotes at the end of `text`, which is the start of a row. A stray
  // quote, as in 5" disk, counts as plain text if the row ends here.
  Quotes scan(std::string_view text);

  // Returns whether a row that `scan` finds open would end here if \" stood for a quote.
  bool closes_with_escapes(std::string_view text);

  // Returns the state of the quotes after a further line of a row whose quotes were open. A stray
  // quote in this line makes the row malformed.
  Quotes scan_continuation(std::string_view line);

 private:
  enum class Part { kWholeRow, kStart, kContinuation };

  struct Fragments {
    std::span<std::string_view> texts;
    bool may_have_spaces_or_quotes;
  };

  Fragments cut_at_delimiters(std::string_view row);
  Fragments cut_at_long_delimiters(std::string_view row);
  Quotes join_quoted_fragments(std::string_view row, std::span<const std::string_view> fragments,
                               Part part);
  std::string_view unquote(std::string_view cell);

  std::string delimiter_;
  bool has_backslash_escapes_ = false;  // Whether the last row that was joined had them.
  std::vector<std::string_view> fragments_;
  std::vector<std::string_view> joined_cells_;
  std::string unescaped_;  // Holds the text of the cells that had doubled quotes.
};

// Returns the delimiter's text, or throws if that cannot separate cells.
std::string checked_delimiter(const Delimiter& delimiter);

}  // namespace flotilla

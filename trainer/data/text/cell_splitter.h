#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

struct csv_parser;  // NOLINT(readability-identifier-naming): the library's name.

namespace flotilla {

// Cuts a row of CSV into cells, without their quotes or the spaces round them.
class CellSplitter {
 public:
  enum class Quotes { kClosed, kOpen, kMalformed };

  explicit CellSplitter(char delimiter);

  char delimiter() const { return delimiter_; }

  // The cells are valid until the next call. Quotes that break the rules of CSV are plain text.
  std::span<const std::string_view> split(std::string_view row);

  // How a row's quotes stand after its first line, and after each further one.
  Quotes scan(std::string_view line);
  Quotes scan_more(std::string_view line);

 private:
  struct Pieces {
    std::span<std::string_view> cells;
    bool are_bare;  // If not, some may have a space or a quote.
  };

  static void destroy(csv_parser* parser);
  Pieces split_at_every_delimiter(std::string_view row);

  char delimiter_;
  std::unique_ptr<csv_parser, void (*)(csv_parser*)> parser_;
  bool row_has_ended_ = false;
  size_t parsed_ = 0;  // Of the last line.
  std::string text_;   // The cells that the parser gave, and where each ends.
  std::vector<size_t> ends_;
  std::vector<std::string_view> cells_;
};

}  // namespace flotilla

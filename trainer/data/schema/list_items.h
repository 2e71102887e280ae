// Reads a list that is written as the text of one cell.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace flotilla {

// The characters that may stand between a list's items, from the likeliest to mean that. The first
// is Hive's.
inline constexpr std::string_view kListSeparators = "\x02|^;, ";

// Returns whether the text is a list as a program prints one, such as [1, 2] or {a,b}.
bool is_bracketed_list(std::string_view text);

// Splits lists into their items. It reuses its buffers, so only one thread may use it.
class ListSplitter {
 public:
  // Returns the items, without their quotes. They are valid until the next call, and for as long as
  // `text` is. A list with no brackets is split at `separator`, or else at Hive's or at |. Throws
  // if the list was shortened when it was printed.
  const std::vector<std::string_view>& split(std::string_view text, char separator);

  // Splits at `separator` alone.
  const std::vector<std::string_view>& split_plain(std::string_view text, char separator);

 private:
  void split_bracketed(std::string_view inside);
  std::string_view item_in(std::string_view word);

  std::vector<std::string_view> items_;
  std::string unescaped_;
};

}  // namespace flotilla

#include "flotilla/trainer/data/schema/list_items.h"

#include <absl/strings/str_replace.h>
#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <optional>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/text.h"

namespace flotilla {
namespace {

constexpr std::string_view kOpeners = "[{(";
constexpr std::string_view kClosers = "]})";

// Returns the length of the quoted text with which `text` starts, or 0 if there is none.
size_t quoted_length(std::string_view text) {
  if (!text.starts_with('"') && !text.starts_with('\'')) return 0;
  for (size_t at = 1; at < text.size(); ++at) {
    if (text[at] == '\\' || (text[at] == text[0] && text.substr(at + 1).starts_with(text[0]))) {
      ++at;
    } else if (text[at] == text[0]) {
      return at + 1;
    }
  }
  return 0;
}

// Returns the position of the first character outside quotes and brackets for which `is_end` holds,
// or the text's size. A quote counts only at the start of a word, since it may be an apostrophe.
template <typename IsEnd>
size_t find_outside(std::string_view text, IsEnd is_end) {
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (depth == 0 && is_end(c)) return at;
    const bool starts_word = at == 0 || std::string_view("[{(, \n").find(text[at - 1]) != text.npos;
    if (const size_t quoted = starts_word ? quoted_length(text.substr(at)) : 0) at += quoted - 1;
    if (kOpeners.find(c) != text.npos) ++depth;
    if (kClosers.find(c) != text.npos && depth > 0) --depth;
  }
  return text.size();
}

// Returns what is between the brackets of a printed list.
std::optional<std::string_view> inside_of_list(std::string_view text) {
  // NumPy, SQL, Spark and R put these before the bracket.
  constexpr std::array<std::string_view, 7> kPrefixes = {
      "", "array", "ARRAY", "WrappedArray", "ArraySeq", "List", "c"};
  if (text.empty() || kClosers.find(text.back()) == text.npos) return std::nullopt;
  const size_t open = text.find_first_of(kOpeners);
  if (open == text.npos || std::ranges::count(kPrefixes, text.substr(0, open)) == 0)
    return std::nullopt;
  const char closer = kClosers[kOpeners.find(text[open])];
  const std::string_view rest = text.substr(open + 1);
  if (find_outside(rest, [&](char c) { return c == closer; }) + 1 != rest.size())
    return std::nullopt;
  const std::string_view inside = trim(rest.substr(0, rest.size() - 1));
  if (!text.starts_with("array([")) return inside;
  // The list is the first argument, and its type may follow.
  return inside.substr(1, find_outside(inside.substr(1), [](char c) { return c == ']'; }));
}

// NumPy prints no commas. But Spark prints no quotes, so [New York] has one item.
bool has_spaces_between_items(std::string_view inside) {
  const std::string_view first = inside.substr(0, find_outside(inside, is_space));
  const bool is_literal = quoted_length(first) == first.size() || parse_number<double>(first) ||
                          first == "True" || first == "False" || first == "None";
  return is_literal && find_outside(inside, [](char c) { return c == ','; }) == inside.size();
}

}  // namespace

bool is_bracketed_list(std::string_view text) { return inside_of_list(text).has_value(); }

const std::vector<std::string_view>& ListSplitter::split(std::string_view text, char separator) {
  if (const std::optional<std::string_view> inside = inside_of_list(text)) {
    split_bracketed(*inside);
    return items_;
  }
  for (const char usual : {'|', '\x02'}) {
    if (text.find(separator) == text.npos) separator = usual;
  }
  return split_plain(text, separator);
}

const std::vector<std::string_view>& ListSplitter::split_plain(std::string_view text,
                                                               char separator) {
  items_.clear();
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find(separator, start), text.size());
    items_.push_back(trim(text.substr(start, end - start)));
  }
  return items_;
}

void ListSplitter::split_bracketed(std::string_view inside) {
  items_.clear();
  // The items point into this buffer, so it must not grow while they are made.
  unescaped_.clear();
  unescaped_.reserve(inside.size());
  const bool has_spaces = has_spaces_between_items(inside);
  const auto is_separator = [&](char c) { return has_spaces ? is_space(c) : c == ','; };
  while (!(inside = trim(inside)).empty()) {
    const size_t end = find_outside(inside, is_separator);
    items_.push_back(item_in(trim(inside.substr(0, end))));
    inside.remove_prefix(std::min(end + 1, inside.size()));
  }
}

std::string_view ListSplitter::item_in(std::string_view word) {
  if (word == "...")
    fail(ErrorCode::kBadData, "the list has ... in it, so it was shortened when it was printed");
  // NumPy 2 prints an element of a Python list like np.int64(7).
  if (const size_t open = word.find('(');
      word.starts_with("np.") && word.ends_with(')') && open != word.npos)
    word = word.substr(open + 1, word.size() - open - 2);
  if (word == "None") return {};
  if (word.empty() || quoted_length(word) != word.size()) return word;
  const std::string_view text = word.substr(1, word.size() - 2);
  if (text.find('\\') == text.npos && text.find(word[0]) == text.npos) return text;

  const size_t start = unescaped_.size();
  // Python's escapes are JSON's, but for \xa0.
  const std::string as_json =
      '"' + absl::StrReplaceAll(std::string(text), {{"\\\\", "\\\\"}, {"\\x", "\\u00"}}) + '"';
  if (const auto json = nlohmann::json::parse(as_json, nullptr, false); json.is_string()) {
    unescaped_ += json.get_ref<const std::string&>();
  } else {
    for (size_t at = 0; at < text.size(); ++at) {
      if ((text[at] == '\\' || text[at] == word[0]) && at + 1 < text.size()) ++at;
      unescaped_ += text[at];
    }
  }
  return std::string_view(unescaped_).substr(start);
}

}  // namespace flotilla

#include "flotilla/trainer/data/line_source.h"

#include <algorithm>

namespace flotilla {

// It looks a short way at a time, since one of the two characters may not be in the text at all.
size_t find_line_end(std::string_view text, size_t from) {
  constexpr size_t kReach = 1024;
  for (; from < text.size(); from += kReach) {
    const std::string_view ahead = text.substr(from, kReach);
    const size_t line_feed = ahead.find('\n');
    const size_t end = std::min(line_feed, ahead.substr(0, line_feed).find('\r'));
    if (end != std::string_view::npos) return from + end;
  }
  return text.size();
}

void expect_plain_text(std::string_view bytes, std::string_view path) {
  if (bytes.find('\0') == std::string_view::npos) return;
  fail(ErrorCode::kBadData,
       "{} has zero bytes, so it is not plain text; if it is compressed, unpack it, and if it is "
       "UTF-16, save it as UTF-8",
       quote(path));
}

void fail_long_line(std::string_view path) {
  fail(ErrorCode::kBadData, "{} has a line longer than the limit of {} MiB", quote(path),
       kLongestLine >> 20);
}

}  // namespace flotilla

// "[label] [qid:N] id:value ... [# comment]"
#include <algorithm>

#include "flotilla/runtime/fail.h"
#include "flotilla/runtime/text.h"
#include "flotilla/trainer/data/format.h"

namespace flotilla {
namespace {

std::string_view take_word(std::string_view& text) {
  const auto* start = std::ranges::find_if_not(text, is_space);
  const auto* end = std::find_if(start, text.end(), is_space);
  text = {end, text.end()};
  return {start, end};
}

// Hashed ids are written with or without a sign.
int64_t parse_id(std::string_view text) {
  if (const auto id = parse_number<int64_t>(text)) return *id;
  if (const auto id = parse_number<uint64_t>(text)) return static_cast<int64_t>(*id);
  fail(ErrorCode::kBadData, "the id {} is not a whole number of 64 bits", quote(text));
}

class LibsvmFormat : public Format {
 public:
  Schema schema() const override { return {.slots = {"features"}, .weighted = true}; }

  bool is_blank(std::string_view line) const override {
    line = trim(line);
    return line.empty() || line.starts_with('#');
  }

  void parse(std::string_view line, Row& row) override {
    line = line.substr(0, line.find('#'));
    std::string_view word = take_word(line);
    if (word.find(':') == std::string_view::npos) {
      row.label = parse_label(word);
      word = take_word(line);
    }
    if (word.starts_with("qid:")) word = take_word(line);
    for (; !word.empty(); word = take_word(line)) {
      const size_t colon = word.find(':');
      if (colon == std::string_view::npos) {
        fail(ErrorCode::kBadData, "{} is not id:value, as the libsvm format needs", quote(word));
      }
      row.features.push_back(
          {0, parse_id(word.substr(0, colon)), parse_value(word.substr(colon + 1))});
    }
  }
};

}  // namespace

std::unique_ptr<Format> make_libsvm_format() { return std::make_unique<LibsvmFormat>(); }

}  // namespace flotilla

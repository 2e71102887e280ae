#include "flotilla/trainer/data/schema/labels.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/text.h"
#include "flotilla/trainer/data/schema/cell_values.h"

namespace flotilla {
namespace {

constexpr std::array<std::string_view, 7> kPositiveSpellings = {"1", "true",     "t",  "yes",
                                                                "y", "positive", "pos"};
constexpr std::array<std::string_view, 8> kNegativeSpellings = {"0",  "-1", "false",    "f",
                                                                "no", "n",  "negative", "neg"};

std::string_view without_full_stop(std::string_view text) {
  return text.substr(0, text.find_last_not_of('.') + 1);
}

}  // namespace

std::string label_key(std::string_view text) {
  text = trim_all_spaces(text);
  if (const auto whole = parse_number<int64_t>(text)) return std::to_string(*whole);
  // Adding 0.0 turns -0.0 into 0.0.
  if (const auto number = parse_number<double>(text)) return fmt::format("{}", *number + 0.0);
  return absl::AsciiStrToLower(std::string(text));
}

LabelReader::LabelReader(const Schema::Label& rules) : rules_(rules) {
  for (const std::string& text : rules.positive()) positive_.insert(label_key(text));
  for (int position = 0; position < rules.values_size(); ++position)
    known_.emplace(label_key(rules.values(position)), position);
}

double LabelReader::read(std::string_view text) {
  if (rules_.loss() == Schema::Label::SQUARED) {
    if (is_missing(text)) fail(ErrorCode::kBadData, "the label {} is a missing value", quote(text));
    return (parse_value(text) - rules_.scaling().mean()) / rules_.scaling().deviation();
  }
  if (const auto found = spellings_.find(text); found != spellings_.end()) {
    ++found->second.count;
    return found->second.value;
  }
  const double value = class_of(text);
  if (spellings_.size() < kMostLabelSpellings) spellings_.emplace(text, Spelling{value, 1});
  return value;
}

std::map<std::string, int64_t> LabelReader::counts() const {
  std::map<std::string, int64_t> counts;
  for (const auto& [text, spelling] : spellings_) counts[text] = spelling.count;
  return counts;
}

double LabelReader::class_of(std::string_view text) const {
  expect_utf8(text);
  const std::string key = label_key(text);
  if (positive_.contains(key)) return 1;
  const auto known = known_.find(key);
  if (known != known_.end()) return rules_.loss() == Schema::Label::SOFTMAX ? known->second : 0;
  if (is_missing(text)) fail(ErrorCode::kBadData, "the label {} is a missing value", quote(text));
  if (rules_.loss() == Schema::Label::SOFTMAX) {
    fail(ErrorCode::kBadData,
         "the label {} was not seen in training; the classes are {}, and "
         "--classes sets them",
         quote(text), quote_some({rules_.values().begin(), rules_.values().end()}));
  }
  for (const std::string& positive : rules_.positive()) {
    if (without_full_stop(label_key(positive)) != without_full_stop(key)) continue;
    fail(ErrorCode::kBadData,
         "the label {} was not seen in training, but is very like the positive label {}; train "
         "with both in --positive",
         quote(text), quote(positive));
  }
  if (!positive_.empty() || std::ranges::count(kNegativeSpellings, key) != 0) return 0;
  if (std::ranges::count(kPositiveSpellings, key) != 0) return 1;
  fail(ErrorCode::kBadData,
       "the label {} is not 1, 0, -1, true, false, yes or no; name the positive labels with "
       "--positive, or choose --loss squared or softmax",
       quote(text));
}

}  // namespace flotilla

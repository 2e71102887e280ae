// PaddleRec's text: "slot:value ..." in any order. A slot may come any number of times.
#include <algorithm>
#include <map>
#include <set>

#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/base/text.h"
#include "flotilla/trainer/data/formats/format.h"

namespace flotilla {
namespace {

constexpr int kUnknown = -1;

struct Token {
  explicit Token(std::string_view word)
      : slot(word.substr(0, word.find(':'))),
        value(word.substr(std::min(slot.size() + 1, word.size()))),
        is_pair(!slot.empty() && slot.size() != word.size()) {}

  std::string_view slot;
  std::string_view value;
  bool is_pair;
};

class SlotFormat : public Format {
 public:
  explicit SlotFormat(const ReadingPlan& plan) {
    for (int c = 0; c < plan.schema.columns_size(); ++c)
      by_key_.emplace(column_key(plan.schema.columns(c).name()), c);
  }

  void split(std::string_view row, std::vector<Cell>& cells) override {
    const std::string_view whole = row;
    for (std::string_view word = take_word(row); !word.empty(); word = take_word(row)) {
      const Token token(word);
      if (!token.is_pair) fail(ErrorCode::kBadData, "{} is not slot:value", quote(word));
      const int column = column_of(token.slot);
      if (column != kUnknown) cells.push_back({column, token.value});
    }
    if (cells.empty())
      fail(ErrorCode::kBadData, "{} has none of the slots; if it is feasign:slot, swap the two",
           quote(whole));
  }

 private:
  int column_of(std::string_view slot) {
    if (const auto spelt = by_spelling_.find(slot); spelt != by_spelling_.end())
      return spelt->second;
    const auto found = by_key_.find(column_key(slot));
    const int column = found == by_key_.end() ? kUnknown : found->second;
    if (by_spelling_.size() < 2 * by_key_.size() + 100) by_spelling_.emplace(slot, column);
    if (column == kUnknown && !std::exchange(has_warned_, true))
      log(LogLevel::kWarning, "slots that are not in the schema, such as {}, are ignored",
          quote(slot));
    return column;
  }

  std::map<std::string, int> by_key_;
  std::map<std::string, int, std::less<>> by_spelling_;
  bool has_warned_ = false;
};

// What the first rows show of the slots.
class Survey {
 public:
  // Returns whether it wants more.
  bool add(std::string_view line) {
    std::map<std::string, int> counts;
    for (std::string_view word = take_word(line); !word.empty(); word = take_word(line)) {
      const Token token(word);
      if (!token.is_pair) continue;
      const std::string key = column_key(token.slot);
      Slot& slot = slots_.try_emplace(key, Slot{std::string(token.slot)}).first->second;
      slot.width = std::max(slot.width, ++counts[key]);
      ++slot.values;
      if (parse_number<int64_t>(token.value) || parse_number<uint64_t>(token.value)) {
        ++slot.whole_numbers;
      } else if (parse_number<double>(token.value)) {
        ++slot.fractions;
      }
      if (values_.size() < kMostColumns) values_.insert(column_key(token.value));
    }
    return ++rows_ < kSampleRows && slots_.size() <= kMostColumns;
  }

  void refuse_other_dialects(const SchemaOptions& options) const {
    if (slots_.contains("feat_idx") && slots_.contains("feat_value")) {
      fail(ErrorCode::kBadData,
           "these are paired feat_idx and feat_value slots, which are not read; write each pair as "
           "id:value, and use --format libsvm");
    }
    const bool has_label_second =
        std::ranges::any_of(label_names(options), [&](const std::string& name) {
          return values_.contains(column_key(name)) && !slots_.contains(column_key(name));
        });
    if (has_label_second || slots_.size() > std::max<size_t>(200, 2 * values_.size())) {
      fail(ErrorCode::kBadData,
           "this looks like reversed feasign:slot text, which is not read; swap the two, as with "
           "--pipe-command \"sed -E 's/([^ ]+):([^ ]+)/\\2:\\1/g'\"");
    }
    if (slots_.empty())
      fail(ErrorCode::kBadData, "the data has no slot:value pairs, so its slots are unknown");
  }

  // In the order of their names, with 2 before 10.
  void add_columns(Schema& schema) const {
    std::vector<const Slot*> sorted;
    sorted.reserve(slots_.size());
    for (const auto& [key, slot] : slots_) sorted.push_back(&slot);
    std::ranges::stable_sort(sorted, {}, [](const Slot* slot) { return slot->name.size(); });
    for (const Slot* slot : sorted)
      add_column(schema, slot->name, slot->role()).set_width(slot->width);
  }

 private:
  struct Slot {
    // One value in a hundred may be a bad row's.
    Column::Role role() const {
      if (values - whole_numbers <= values / 100) return Column::IDS;
      return values - whole_numbers - fractions <= values / 100 ? Column::NUMBERS : Column::TEXT;
    }

    std::string name;
    int width = 0;
    int64_t values = 0;
    int64_t whole_numbers = 0;
    int64_t fractions = 0;
  };

  std::map<std::string, Slot> slots_;
  std::set<std::string> values_;
  int64_t rows_ = 0;
};

void find_slot_columns(const DataFiles& files, const SchemaOptions& options, Schema& schema) {
  Survey survey;
  visit_lines(files, [&](std::string_view line) { return survey.add(line); });
  survey.refuse_other_dialects(options);
  survey.add_columns(schema);
  for (const std::string& name : options.layout.columns) {
    if (columns_matching(schema, name).empty()) add_column(schema, name, Column::IDS);
  }
}

}  // namespace

FormatKind slot_format() {
  return {[](const SchemaOptions&) { return true; }, find_slot_columns,
          [](const ReadingPlan& plan) -> std::unique_ptr<Format> {
            return std::make_unique<SlotFormat>(plan);
          }};
}

}  // namespace flotilla

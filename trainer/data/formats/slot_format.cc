// The format slot, which is PaddleRec's text. A row is "slot:value ...", in any order, and a slot
// may come any number of times.
#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/base/text.h"
#include "flotilla/trainer/data/formats/file_format.h"

namespace flotilla {
namespace {

constexpr int kUnknownSlot = -1;

// One word of a row, split at its first colon.
struct SlotPair {
  explicit SlotPair(std::string_view word)
      : slot(word.substr(0, word.find(':'))),
        value(word.substr(std::min(slot.size() + 1, word.size()))),
        is_valid(!slot.empty() && slot.size() != word.size()) {}

  std::string_view slot;
  std::string_view value;
  bool is_valid;
};

class SlotFormat : public Format {
 public:
  explicit SlotFormat(const ReadingPlan& plan) {
    for (int c = 0; c < plan.schema.columns_size(); ++c)
      by_key_.emplace(column_key(plan.schema.columns(c).name()), c);
  }

  std::unique_ptr<Format> clone() const override { return std::make_unique<SlotFormat>(*this); }

  void split(std::string_view row, std::vector<Cell>& cells) override {
    const std::string_view whole = row;
    for (std::string_view word = take_word(row); !word.empty(); word = take_word(row)) {
      const SlotPair pair(word);
      if (!pair.is_valid) fail(ErrorCode::kBadData, "{} is not slot:value", quote(word));
      const int column = column_of(pair.slot);
      if (column != kUnknownSlot) cells.push_back({column, pair.value});
    }
    if (cells.empty())
      fail(ErrorCode::kBadData, "{} has none of the slots; if it is feasign:slot, swap the two",
           quote(whole));
  }

 private:
  // Returns the slot's column, or kUnknownSlot. The first unknown slot causes a warning.
  int column_of(std::string_view slot) {
    if (const auto cached = by_spelling_.find(slot); cached != by_spelling_.end())
      return cached->second;
    const auto found = by_key_.find(column_key(slot));
    const int column = found == by_key_.end() ? kUnknownSlot : found->second;
    if (by_spelling_.size() < 2 * by_key_.size() + 100) by_spelling_.emplace(slot, column);
    if (column == kUnknownSlot && !std::exchange(has_warned_, true))
      log(LogLevel::kWarning, "slots that are not in the schema, such as {}, are ignored",
          quote(slot));
    return column;
  }

  std::map<std::string, int> by_key_;
  std::map<std::string, int, std::less<>> by_spelling_;  // A bounded cache in front of `by_key_`.
  bool has_warned_ = false;
};

// Collects the names, widths and kinds of the slots.
class SlotSample {
 public:
  void add(std::string_view line) {
    // There are too many slots already, which add_columns reports.
    if (slots_.size() > kMaxColumns) return;
    ++rows_;
    for (std::string_view word = take_word(line); !word.empty(); word = take_word(line)) {
      const SlotPair pair(word);
      if (!pair.is_valid) continue;
      Slot& slot = slots_[column_key(pair.slot)];
      if (slot.name.empty()) slot.name = pair.slot;
      if (std::exchange(slot.last_row, rows_) != rows_) slot.values_in_row = 0;
      slot.width = std::max(slot.width, ++slot.values_in_row);
      ++slot.values;
      if (parse_number<int64_t>(pair.value) || parse_number<uint64_t>(pair.value)) {
        ++slot.whole_numbers;
      } else if (parse_number<double>(pair.value)) {
        ++slot.fractions;
      }
      if (values_.size() < kMaxColumns) values_.insert(column_key(pair.value));
    }
  }

  void refuse_other_dialects(const SchemaOptions& options) const {
    if (slots_.contains("feat_idx") && slots_.contains("feat_value")) {
      fail(ErrorCode::kBadData,
           "these are paired feat_idx and feat_value slots, which are not read; write each pair as "
           "id:value, and use --format libsvm");
    }
    const auto is_label_among = [&](const auto& keys) {
      return std::ranges::any_of(label_names(options), [&](const std::string& name) {
        return keys.contains(column_key(name));
      });
    };
    const bool has_many_slots = slots_.size() > std::max<size_t>(200, 2 * values_.size());
    if (is_label_among(slots_) ? has_many_slots && slots_.size() > kMaxColumns
                               : has_many_slots || is_label_among(values_)) {
      fail(ErrorCode::kBadData,
           "this looks like reversed feasign:slot text, which is not read; swap the two, as with "
           "--pipe-command \"sed -E 's/([^ ]+):([^ ]+)/\\2:\\1/g'\"");
    }
    if (slots_.empty())
      fail(ErrorCode::kBadData, "the data has no slot:value pairs, so its slots are unknown");
  }

  // Adds the slots in the order of their names, shorter names first, so that 2 comes before 10.
  void add_columns(Schema& schema) const {
    std::vector<const Slot*> sorted;
    sorted.reserve(slots_.size());
    for (const auto& [key, slot] : slots_) sorted.push_back(&slot);
    std::ranges::sort(sorted, {}, [](const Slot* slot) {
      return std::pair(slot->name.size(), column_key(slot->name));
    });
    for (const Slot* slot : sorted)
      add_column(schema, slot->name, slot->role()).set_width(slot->width);
  }

 private:
  struct Slot {
    // A slot takes the role that fits 99% of its values, because the rest may come from bad rows.
    Column::Role role() const {
      if (values - whole_numbers <= values / 100) return Column::IDS;
      return values - whole_numbers - fractions <= values / 100 ? Column::NUMBERS : Column::TEXT;
    }

    std::string name;
    int width = 0;
    int64_t values = 0;
    int64_t whole_numbers = 0;
    int64_t fractions = 0;
    int64_t last_row = 0;
    int values_in_row = 0;
  };

  std::unordered_map<std::string, Slot> slots_;
  std::unordered_set<std::string> values_;
  int64_t rows_ = 0;
};

void find_slot_columns(const DataFiles& files, const SchemaOptions& options, Schema& schema) {
  SlotSample sample;
  for_each_line(files, schema, [&](std::string_view line) { sample.add(line); });
  sample.refuse_other_dialects(options);
  sample.add_columns(schema);
  for (const std::string& name : options.layout.columns) {
    if (columns_matching(schema, name).empty()) add_column(schema, name, Column::IDS);
  }
}

}  // namespace

FormatKind slot_format() {
  return {.needs_data = [](const SchemaOptions&) { return true; },
          .find_columns = find_slot_columns,
          .make = [](const ReadingPlan& plan) -> std::unique_ptr<Format> {
            return std::make_unique<SlotFormat>(plan);
          }};
}

}  // namespace flotilla

// The format multislot, which is Paddle's MultiSlot text. A row has, for each slot in turn, a count
// and then that many values.
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include <algorithm>

#include "flotilla/runtime/base/text.h"
#include "flotilla/trainer/data/formats/column_order.h"

namespace flotilla {
namespace {

// Calls use(slot, value) for each value of the row, and returns the number of slots.
template <typename Use>
size_t for_each_slot_value(std::string_view row, Use use) {
  size_t slot = 0;
  for (std::string_view word = take_word(row); !word.empty(); word = take_word(row), ++slot) {
    const std::optional<uint32_t> count = parse_number<uint32_t>(word);
    if (!count)
      fail(ErrorCode::kBadData, "slot {} should begin with its number of values, not with {}",
           slot + 1, quote(word));
    for (uint32_t i = 0; i < *count; ++i) {
      const std::string_view value = take_word(row);
      if (value.empty())
        fail(ErrorCode::kBadData, "slot {} should have {} values, but the line ends after {}",
             slot + 1, *count, i);
      use(slot, value);
    }
  }
  return slot;
}

class MultiSlotFormat : public Format {
 public:
  explicit MultiSlotFormat(const ReadingPlan& plan) : order_(plan) {
    order_.expect_complete("the slots");
  }

  std::unique_ptr<Format> clone() const override {
    return std::make_unique<MultiSlotFormat>(*this);
  }

  void split(std::string_view row, std::vector<Cell>& cells) override {
    // The first row with the right number of slots decides whether the rows have labels.
    if (const std::optional<ColumnOrder> shorter =
            is_order_known_ ? std::nullopt : order_.without_label()) {
      if (for_each_slot_value(row, [](size_t, std::string_view) {}) == shorter->size())
        order_ = *shorter;
    }
    const std::vector<int>& columns = order_.columns();
    const size_t slots = for_each_slot_value(row, [&](size_t slot, std::string_view value) {
      if (slot < columns.size() && columns[slot] != ColumnOrder::kNoColumn)
        cells.push_back({columns[slot], value});
    });
    if (slots != columns.size())
      fail(ErrorCode::kBadData, "there should be {} slots, but there are {} in {}", columns.size(),
           slots, quote(row));
    is_order_known_ = true;
  }

 private:
  ColumnOrder order_;
  bool is_order_known_ = false;
};

// Keeps the first error that protobuf's text parser reports.
class FirstErrorCollector : public google::protobuf::io::ErrorCollector {
 public:
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int /*column*/, absl::string_view message) override {
#else
  void AddError(int line, int /*column*/, const std::string& message) override {
#endif
    if (text.empty()) text = fmt::format("line {}: {}", line + 1, printable(message));
  }

  std::string text;
};

proto::PaddleDataFeed read_description(const std::string& path) {
  std::string text;
  LineReader lines = open_lines(path);
  while (const std::optional<std::string_view> line = lines.next()) {
    (text += *line) += '\n';
    if (text.size() > kLongestLine)
      fail(ErrorCode::kConfiguration, "--slots is {}, which is longer than the limit of {} MiB",
           quote(path), kLongestLine >> 20);
  }
  proto::PaddleDataFeed feed;
  FirstErrorCollector error;
  google::protobuf::TextFormat::Parser parser;
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(16);
  parser.RecordErrorsTo(&error);
  if (!parser.ParseFromString(text, &feed) || feed.multi_slot_desc().slots().empty()) {
    fail(ErrorCode::kConfiguration, "--slots is {}, which is not a data-feed prototxt: {}",
         quote(path), error.text.empty() ? "it has no slots in a multi_slot_desc" : error.text);
  }
  return feed;
}

// Paddle's programs switch slots on as they run, so a description may mark no slot as used. All of
// its slots are then used.
void add_described_slots(const std::string& path, Schema& schema) {
  const proto::PaddleDataFeed feed = read_description(path);
  const auto& slots = feed.multi_slot_desc().slots();
  const bool uses_all = std::ranges::none_of(slots, &proto::PaddleDataFeed::Slot::is_used);
  for (const auto& slot : slots) {
    if (slot.type() != "uint64" && slot.type() != "float")
      fail(ErrorCode::kConfiguration,
           "the slot {} in {} has the type {}; it must be uint64 or float", quote(slot.name()),
           quote(path), quote(slot.type()));
    const Column::Role role = slot.type() == "float" ? Column::NUMBERS : Column::IDS;
    add_column(schema, slot.name(), uses_all || slot.is_used() ? role : Column::IGNORED);
  }
}

void find_multislot_columns(const DataFiles& /*files*/, const SchemaOptions& options,
                            Schema& schema) {
  if (options.slots_file.empty() == options.layout.columns.empty()) {
    fail(ErrorCode::kConfiguration,
         "multislot text does not name its slots, so give either --slots or --columns");
  }
  for (const std::string& name : options.layout.columns) add_column(schema, name, Column::IDS);
  if (!options.slots_file.empty()) add_described_slots(options.slots_file, schema);
  for (Column& column : *schema.mutable_columns()) column.set_width(kUnmeasuredWidth);
}

}  // namespace

FormatKind multislot_format() {
  return {.needs_data = [](const SchemaOptions&) { return true; },
          .find_columns = find_multislot_columns,
          .make = [](const ReadingPlan& plan) -> std::unique_ptr<Format> {
            return std::make_unique<MultiSlotFormat>(plan);
          }};
}

}  // namespace flotilla

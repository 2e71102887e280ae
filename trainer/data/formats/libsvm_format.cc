// The formats libsvm and libfm. A row is "[label] [qid:N] id:value ... [# comment]".
#include "flotilla/runtime/base/text.h"
#include "flotilla/trainer/data/formats/format.h"

namespace flotilla {
namespace {

// The positions of the two columns in the schema.
constexpr int kLibsvmLabel = 0;
constexpr int kLibsvmFeatures = 1;

class LibsvmFormat : public Format {
 public:
  std::optional<RowText> next_row(LineReader& lines) override {
    std::optional<RowText> row = Format::next_row(lines);
    while (row && trim(row->text).starts_with('#')) row = Format::next_row(lines);
    return row;
  }

  void split(std::string_view row, std::vector<Cell>& cells) override {
    row = row.substr(0, row.find('#'));
    std::string_view word = take_word(row);
    if (!word.empty() && word.find(':') == std::string_view::npos) {
      cells.push_back({kLibsvmLabel, word});
      word = take_word(row);
    }
    if (word.starts_with("qid:")) word = take_word(row);
    for (; !word.empty(); word = take_word(row)) cells.push_back({kLibsvmFeatures, word});
  }
};

void find_libsvm_columns(const DataFiles& /*files*/, const SchemaOptions& options, Schema& schema) {
  if (!options.dense.empty() || !options.multi_valued.empty() || !options.layout.columns.empty()) {
    fail(ErrorCode::kConfiguration,
         "the {} format has only a label and features, so --dense, --multi-valued and --columns do "
         "not apply",
         options.format);
  }
  add_column(schema, "label", Column::IGNORED);
  add_column(schema, "features", Column::WEIGHTED_IDS);
}

}  // namespace

FormatKind libsvm_format() {
  return {.needs_data = [](const SchemaOptions&) { return false; },
          .find_columns = find_libsvm_columns,
          .make = [](const ReadingPlan& plan) -> std::unique_ptr<Format> {
            if (plan.schema.columns_size() != kLibsvmFeatures + 1)
              fail(ErrorCode::kConfiguration,
                   "the columns of libsvm text are 'label' and 'features'");
            return std::make_unique<LibsvmFormat>();
          }};
}

FormatKind libfm_format() { return libsvm_format(); }

}  // namespace flotilla

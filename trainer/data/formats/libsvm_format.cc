// The formats libsvm and libfm. A row is "[label[:weight]] [qid:N] id:value ... [# comment]".
#include "flotilla/runtime/base/text.h"
#include "flotilla/trainer/data/formats/file_format.h"
#include "flotilla/trainer/data/formats/format.h"

#include <algorithm>
#include "flotilla/trainer/data/files/input_files.h"

namespace flotilla {
namespace {

// The positions of the two columns in the schema.
constexpr int kLibsvmLabel = 0;
constexpr int kLibsvmFeatures = 1;

// What the first rows of a file say about its form.
struct LibsvmHead {
  explicit LibsvmHead(LineReader lines) {
    while (const std::optional<std::string_view> line = lines.next()) {
      std::string_view rest = line->substr(0, line->find('#'));
      const std::string_view first = take_word(rest);
      if (first.empty()) continue;
      ++rows;
      const std::string_view second = take_word(rest);
      if (second.empty() && first.find(':') == first.npos) ++single_words;
      const std::string_view before = first.substr(0, first.find(':'));
      const std::optional<double> number = parse_number<double>(before);
      if (before.size() == first.size() || !number) continue;
      ++start_with_pairs;
      if (*number == 0 || std::abs(*number) == 1) ++start_with_binary_pairs;
      has_pair_that_is_no_id = has_pair_that_is_no_id ||
                               before.find_first_of("+.") != before.npos || before == "-1" ||
                               second.starts_with("qid:");
    }
  }

  int rows = 0;
  int single_words = 0;
  int start_with_pairs = 0;
  int start_with_binary_pairs = 0;
  bool has_pair_that_is_no_id = false;
};

class LibsvmFormat : public Format {
 public:
  explicit LibsvmFormat(const ReadingPlan& plan) : plan_(plan) {}

  // A row that starts with 1:2 may have a label and its weight, or no label. If the rows need not
  // have labels, they are taken to be as in training.
  void read_head(LineReader& lines) override {
    constexpr int kTellingRows = 5;
    const LibsvmHead head(lines.preview());
    if (head.rows >= kTellingRows && head.single_words == head.rows) {
      fail(ErrorCode::kBadData, "{} is not LIBSVM, since its first {} rows have no id:value",
           quote(lines.name()), head.rows);
    }
    const bool is_binary = plan_.schema.label().loss() == Schema::Label::LOGISTIC &&
                           plan_.schema.label().positive().empty();
    const bool could_be_labels =
        (is_binary ? head.start_with_binary_pairs : head.start_with_pairs) == head.rows;
    has_weights_ = could_be_labels && (plan_.labelled || plan_.schema.labels_have_weights() ||
                                       head.has_pair_that_is_no_id);
  }

  std::optional<RowText> next_row(LineReader& lines) override {
    std::optional<RowText> row = Format::next_row(lines);
    while (row && trim(row->text).starts_with('#')) row = Format::next_row(lines);
    return row;
  }

  std::unique_ptr<Format> clone() const override { return std::make_unique<LibsvmFormat>(*this); }

  void split(std::string_view row, std::vector<Cell>& cells) override {
    row = row.substr(0, row.find('#'));
    std::string_view word = take_word(row);
    const size_t colon = word.find(':');
    if (!word.empty() && (colon == word.npos || has_weights_)) {
      if (colon != word.npos && plan_.labelled)
        cells.emplace_back(kLibsvmLabel, word.substr(colon + 1), Cell::Kind::kWeight);
      if (trim(row).empty() && word.find_first_of(",;|") != word.npos)
        fail(ErrorCode::kBadData, "{} is not LIBSVM, but looks like CSV", quote(word));
      cells.emplace_back(kLibsvmLabel, word.substr(0, colon));
      word = take_word(row);
    }
    if (word.starts_with("qid:")) word = take_word(row);
    for (; !word.empty(); word = take_word(row)) cells.emplace_back(kLibsvmFeatures, word);
  }

 private:
  const ReadingPlan& plan_;
  bool has_weights_ = false;
};

void find_libsvm_columns(const DataFiles& files, const SchemaOptions& options, Schema& schema) {
  if (!options.dense.empty() || !options.multi_valued.empty() || !options.layout.columns.empty()) {
    fail(ErrorCode::kConfiguration,
         "the {} format has only a label and features, so --dense, --multi-valued and --columns do "
         "not apply",
         options.format);
  }
  add_column(schema, "label", Column::IGNORED);
  add_column(schema, "features", Column::WEIGHTED_IDS);
  if (files.paths.empty()) return;
  const std::string& path = files.paths.front();
  LineReader lines(open_in_format(path, files, options.format), display_name(path));
  const LibsvmHead head(lines.preview());
  schema.set_labels_have_weights(head.rows != 0 && head.start_with_pairs == head.rows);
}

}  // namespace

FormatKind libsvm_format() {
  return {.needs_data = [](const SchemaOptions&) { return false; },
          .find_columns = find_libsvm_columns,
          .make = [](const ReadingPlan& plan) -> std::unique_ptr<Format> {
            if (plan.schema.columns_size() != kLibsvmFeatures + 1)
              fail(ErrorCode::kConfiguration,
                   "the columns of libsvm text are 'label' and 'features'");
            return std::make_unique<LibsvmFormat>(plan);
          }};
}

FormatKind libfm_format() { return libsvm_format(); }

}  // namespace flotilla

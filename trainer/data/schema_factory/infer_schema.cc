// DataSchema::infer, which makes a schema from the options and a sample of the first rows.
#include <algorithm>
#include <cmath>

#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/base/text.h"
#include "flotilla/runtime/table/id_index.h"
#include "flotilla/runtime/tensor/shape.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/rows/batch_builder.h"
#include "flotilla/trainer/data/rows/text_rows.h"
#include "flotilla/trainer/data/schema/cell_values.h"

namespace flotilla {
namespace {

constexpr int64_t kClassSampleRows = 1'000'000;
constexpr int64_t kCategorySampleRows = 2'000;
constexpr size_t kMaxClasses = 10'000;

// Keeps a running mean and variance by Welford's method. It skips missing values, which are NaN.
class Moments {
 public:
  void add(double x) {
    if (std::isnan(x)) return;
    const double step = x - mean_;
    mean_ += step / ++count_;
    squares_ += step * (x - mean_);
  }

  Schema::Scaling scaling() const {
    Schema::Scaling result;
    result.set_mean(mean_);
    result.set_deviation(squares_ > 0 ? std::sqrt(squares_ / count_) : 1);
    return result;
  }

 private:
  double count_ = 0;
  double mean_ = 0;
  double squares_ = 0;
};

// The moments of one number of a row, and of its signed logarithm.
struct NumberMoments {
  Moments plain;
  Moments logs;
};

// Describes the first cells of a categorical column, to warn of one that is probably not meant so.
struct CategoryStats {
  void add(std::string_view text) {
    if (is_missing(text)) return;
    ++cells;
    distinct.insert(hash_category(text, 0));
    std::string number(text);
    std::ranges::replace(number, ',', '.');
    const std::optional<double> value = parse_number<double>(number);
    if (value) ++numbers;
    if (value && *value != std::floor(*value)) has_fractions = true;
  }

  bool looks_continuous(const std::string& name) const {
    if (numbers != cells) return false;
    return has_fractions ? distinct.size() >= 10
                         : distinct.size() >= 30 && !column_key(name).ends_with("id");
  }
  bool is_all_unique() const { return cells >= 50 && distinct.size() == cells; }

  size_t cells = 0;
  size_t numbers = 0;
  bool has_fractions = false;
  IdIndex distinct;
};

// Gathers the scaling, the classes and the warnings from the first rows. The schema must outlive
// it.
class RowSample {
 public:
  explicit RowSample(const Schema& schema) : schema_(schema), categories_(schema.columns_size()) {
    for (const Column& column : schema.columns()) {
      if (column.role() == Column::NUMBERS) numbers_.resize(numbers_.size() + column.width());
    }
  }

  int64_t rows() const { return rows_; }

  // Adds a row whose only kept cell is its label. If the label is bad, this throws and adds
  // nothing.
  void add(const Row& row, std::span<const Cell> cells) {
    add_label(row.kept.front());
    if (++rows_ > kSampleRows) return;
    value_count_ += std::ssize(row.numbers) + std::ssize(row.features);
    for (size_t i = 0; i < numbers_.size(); ++i) {
      numbers_[i].plain.add(row.numbers[i]);
      numbers_[i].logs.add(signed_log(row.numbers[i]));
    }
    if (rows_ > kCategorySampleRows) return;
    for (const Cell& cell : cells) {
      if (schema_.columns(cell.column).role() == Column::TEXT)
        categories_[cell.column].add(cell.text);
    }
  }

  Schema result() const {
    Schema schema = schema_;
    schema.set_sample_rows(std::min(rows_, kSampleRows));
    schema.set_values_per_row(value_count_ / std::max<int64_t>(schema.sample_rows(), 1));
    auto next = numbers_.begin();
    for (Column& column : *schema.mutable_columns()) {
      for (int i = 0; column.role() == Column::NUMBERS && i < column.width(); ++i, ++next) {
        *column.add_plain() = next->plain.scaling();
        *column.add_logs() = next->logs.scaling();
      }
    }
    Schema::Label& label = *schema.mutable_label();
    if (label.loss() == Schema::Label::SQUARED) *label.mutable_scaling() = label_moments_.scaling();
    for (const std::string& text : sorted_labels()) label.add_values(text);
    return schema;
  }

  void warn_of_odd_columns() const {
    Names continuous;
    Names unique;
    for (int c = 0; c < schema_.columns_size(); ++c) {
      const std::string& name = schema_.columns(c).name();
      if (categories_[c].looks_continuous(name)) continuous.push_back(name);
      if (categories_[c].is_all_unique()) unique.push_back(name);
    }
    if (!continuous.empty())
      log(LogLevel::kWarning,
          "these columns look continuous, but are read as categories; unless they are ids, name "
          "them in --dense: {}",
          quote_some(continuous));
    if (!unique.empty())
      log(LogLevel::kWarning,
          "these columns are all unique in the first rows, so as categories they may teach "
          "nothing; see --ignore: {}",
          quote_some(unique));
  }

 private:
  using Names = std::vector<std::string>;

  void add_label(const std::string& text) {
    const Schema::Label& rules = schema_.label();
    if (is_missing(text)) fail(ErrorCode::kBadData, "the label {} is a missing value", quote(text));
    expect_utf8(text);
    const bool collects_values =
        rules.loss() == Schema::Label::SOFTMAX ? rules.values().empty() : !rules.positive().empty();
    if (rules.loss() == Schema::Label::SQUARED) {
      label_moments_.add(parse_value(text));
    } else if (collects_values) {
      if (labels_.size() <= kMaxClasses) labels_.emplace(label_key(text), text);
    } else {
      reader_.read(text);
    }
  }

  // Returns the labels that were seen: first the numbers by value, and then the words.
  Names sorted_labels() const {
    Names texts;
    for (const auto& [key, text] : labels_)
      texts.push_back(parse_number<int64_t>(key) ? key : text);
    std::ranges::stable_sort(texts, {}, [](const std::string& text) {
      return parse_number<double>(text).value_or(HUGE_VAL);
    });
    return texts;
  }

  const Schema& schema_;
  LabelReader reader_{schema_.label()};
  int64_t rows_ = 0;
  int64_t value_count_ = 0;
  std::vector<NumberMoments> numbers_;
  std::vector<CategoryStats> categories_;
  Moments label_moments_;
  std::map<std::string, std::string> labels_;  // The first spelling of each key.
};

// Skips bad rows, which training reports later. If no row is good, it throws the first row's error.
void fill_sample(const DataFiles& files, const Schema& schema, int64_t wanted, RowSample& sample) {
  const ReadingPlan plan{schema, false, {label_column(schema).value_or(0)}};
  TextRows rows(files, plan);
  RowParser parser(plan);
  Row row;
  std::optional<Error> first_error;
  for (int64_t bad = 0; sample.rows() < wanted && bad < kSampleRows;) {
    const std::optional<TextRow> text = rows.next();
    if (!text) break;
    try {
      parser.parse(*text, row);
      try {
        sample.add(row, parser.cells());
      } catch (const Error& error) {
        throw at_row(*text, &schema.columns(plan.kept.front()), error);
      }
    } catch (const Error& error) {
      if (bad++ == 0) first_error = error;
    }
  }
  if (sample.rows() == 0 && first_error) throw Error(*first_error);
}

void check_label_options(const SchemaOptions& options) {
  if (!options.positive.empty() && options.loss != Loss::kLogistic)
    fail(ErrorCode::kConfiguration, "--positive is only for the logistic loss");
  if (!options.classes.empty() && options.loss != Loss::kSoftmax)
    fail(ErrorCode::kConfiguration, "--classes is only for the softmax loss");
  std::set<std::string> keys;
  for (const std::string& text : options.classes) {
    expect_utf8(text);
    if (!keys.insert(label_key(text)).second)
      fail(ErrorCode::kConfiguration, "--classes has {} twice", quote(text));
  }
  for (const std::string& text : options.positive) expect_utf8(text);
}

}  // namespace

DataSchema DataSchema::infer(const DataFiles& files, const SchemaOptions& options) {
  check_label_options(options);
  const DataFiles listed = list_files(files);
  Schema schema;
  schema.set_format(options.format);
  schema.set_dtype(std::string(dtype_name(options.dtype)));
  Schema::Label& label = *schema.mutable_label();
  label.set_loss(static_cast<Schema::Label::Loss>(options.loss));
  label.mutable_positive()->Assign(options.positive.begin(), options.positive.end());
  label.mutable_values()->Assign(options.classes.begin(), options.classes.end());
  format_named(options.format).find_columns(listed, options, schema);
  assign_roles(options, schema);

  const bool finds_classes = options.loss == Loss::kSoftmax && options.classes.empty();
  RowSample sample(schema);
  fill_sample(listed, schema, finds_classes ? kClassSampleRows : kSampleRows, sample);
  DataSchema result = SchemaAccess::make(sample.result());
  const size_t classes = result.classes().size();
  if (options.loss == Loss::kSoftmax && (classes < 2 || classes > kMaxClasses)) {
    fail(ErrorCode::kBadData,
         "the softmax loss takes 2 to {} classes, but there are {}; list them with --classes, or "
         "see --loss squared",
         kMaxClasses, classes < 2 ? std::to_string(classes) + " in the first rows" : "more");
  }
  sample.warn_of_odd_columns();
  return result;
}

}  // namespace flotilla

#pragma once

#include "flotilla/trainer/data/rows/file_rows.h"
#include "flotilla/trainer/data/schema/cell_values.h"
#include "flotilla/trainer/data/schema/labels.h"
#include "flotilla/trainer/data/schema/vector_text.h"

namespace flotilla {

class RowProfiler;

// A parsed row.
struct Row {
  // One id or value of a slot.
  struct Feature {
    int64_t column;
    int64_t id;
    double value = 1;
  };

  double label = 0;
  std::vector<double> later_labels;  // It is empty unless there are several labels.
  double weight = 1;
  std::vector<double> numbers;  // All NUMBERS columns' values, unscaled. NaN means missing.
  std::vector<Feature> features;
  std::vector<std::string> kept;  // The text of each column in ReadingPlan::kept.
};

// Parses the cells of a row according to their columns' roles. The plan must outlive the parser,
// and only one thread may use it.
class RowParser {
 public:
  // Takes the text of a row's label and its position among the labels. Returns its value or throws.
  using LabelRule = std::function<double(std::string_view, int)>;

  // By default a label is read by the schema's rules.
  explicit RowParser(const ReadingPlan& plan, LabelRule label_rule = nullptr);

  // From now on, rows are added to this profiler, unless it is null.
  void set_profiler(RowProfiler* profiler) { profiler_ = profiler; }

  // From now on, `listener` is given the column, the id and the text of each category.
  using CategoryListener = std::function<void(int, int64_t, std::string_view)>;
  void set_category_listener(CategoryListener listener) { listener_ = std::move(listener); }

  // Lets the ids of categories be 0, for a caller that does not look at them.
  void skip_category_ids() { needs_category_ids_ = false; }

  // Overwrites `row`. If the row is bad, this throws an error that names the file, line, column and
  // value, and only `row.kept` may then be used.
  void parse(const RawRow& raw, Row& row);

  // Returns the reader of the first label.
  const LabelReader& labels() const { return label_readers_.front(); }

 private:
  // What the parser needs of a column, in a form that is quicker to read than the schema.
  struct ColumnState {
    Column::Role role;
    int width;
    size_t first_number;  // The column's place in Row::numbers.
    uint64_t hash;        // The seed for the hashes of its categories.
    bool holds_ids;
    int64_t vector_size;
    bool is_weight;
    int64_t seen = 0;  // How many values the column has had in the current row.
  };

  void add_folder_cells(const Format& format);
  void keep_cells(Row& row) const;
  bool parse_plain_cell(const Cell& cell, Row& row);
  void parse_cell(const Cell& cell, Row& row);
  void parse_text(const Cell& cell, Row& row);
  void parse_categories(const Cell& cell, Row& row);
  void parse_numbers(const Cell& cell, Row& row);
  void set_element(int column, int64_t index, double value, Row& row) const;
  void parse_weight(const Cell& cell, Row& row);
  double read_label(int position, const RawRow& raw);
  void complete_column(int column, Row& row) const;

  const ReadingPlan& plan_;
  std::vector<ColumnState> columns_;
  std::vector<CategorySpelling> spellings_;
  std::vector<int> fixed_columns_;  // The columns that must have all their values, or none.
  size_t number_count_ = 0;
  std::vector<int> label_columns_;  // It is empty unless the plan reads labels.
  std::optional<int> required_weight_;
  std::vector<LabelReader> label_readers_;
  LabelRule label_rule_;
  RowProfiler* profiler_ = nullptr;
  bool needs_category_ids_ = true;
  CategoryListener listener_;

  std::vector<Cell> cells_;
  std::vector<std::string> label_texts_;
  ListSplitter lists_;
  VectorText vectors_;
};

}  // namespace flotilla

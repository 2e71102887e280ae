#pragma once

#include "flotilla/trainer/data/formats/format.h"
#include "flotilla/trainer/data/schema/labels.h"

namespace flotilla {

// A row that is not yet parsed, and where it comes from. It owns nothing.
struct TextRow {
  std::string_view text;
  Format* format;  // The reader of the row's file.
  std::string_view file;
  int64_t line;
};

// A parsed row.
struct Row {
  // One id or value of a slot.
  struct Feature {
    int64_t column;
    int64_t id;
    double value = 1;
  };

  double label = 0;
  std::vector<double> numbers;  // All NUMBERS columns' values, unscaled. NaN means missing.
  std::vector<Feature> features;
  std::vector<std::string> kept;  // The text of each column in ReadingPlan::kept.
};

// Returns `error` with the row's file and line in front, and the column too unless that is null.
Error at_row(const TextRow& text, const Column* column, const Error& error);

// Parses the cells of a row according to their columns' roles. The plan must outlive the parser,
// and only one thread may use it.
class RowParser {
 public:
  explicit RowParser(const ReadingPlan& plan);

  // Overwrites `row`. If the row is bad, this throws an error that names the file, line, column and
  // value, and only `row.kept` may then be used.
  void parse(const TextRow& text, Row& row);

  // Returns the cells of the last row that was parsed.
  std::span<const Cell> cells() const { return cells_; }

  const LabelReader& labels() const { return labels_; }

 private:
  // What the parser needs of a column, in a form that is quicker to read than the schema.
  struct ColumnState {
    Column::Role role;
    int width;
    size_t first_number;  // The column's place in Row::numbers.
    uint64_t hash;        // The seed for the hashes of its categories.
    bool holds_ids;
    int seen = 0;  // How many cells the column has had in the current row.
  };

  void keep_cells(Row& row) const;
  bool parse_plain_cell(const Cell& cell, Row& row);
  void parse_cell(const Cell& cell, Row& row);
  void complete_variable(int column, Row& row) const;

  const ReadingPlan& plan_;
  std::vector<ColumnState> columns_;
  std::vector<int> variables_;  // The columns whose role is VARIABLE.
  size_t number_count_ = 0;
  std::optional<int> label_column_;  // Set only if the plan reads labels.
  LabelReader labels_;
  std::vector<Cell> cells_;
  std::string_view label_;
};

}  // namespace flotilla

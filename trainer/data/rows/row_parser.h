#pragma once

#include "flotilla/trainer/data/formats/format.h"
#include "flotilla/trainer/data/schema/labels.h"

namespace flotilla {

// A row that is not yet parsed.
struct TextRow {
  std::string_view text;
  Format* format;  // Its file's.
  std::string_view file;
  int64_t line;
};

struct Row {
  struct Feature {
    int64_t column;
    int64_t id;
    double value = 1;
  };

  double label = 0;
  std::vector<double> numbers;  // Those of all NUMBERS columns, unscaled. A missing one is NaN.
  std::vector<Feature> features;
  std::vector<std::string> kept;
};

// The same error, saying where it is. The column may be null.
Error at_row(const TextRow& text, const Column* column, const Error& error);

// Gives cells the meaning that the schema says. The plan must outlive it.
class RowParser {
 public:
  explicit RowParser(const ReadingPlan& plan);

  // If the row is bad, it throws the file, line, column and value, and only `kept` is set.
  void parse(const TextRow& text, Row& row);

  // Those of the last row.
  std::span<const Cell> cells() const { return cells_; }

  const LabelReader& labels() const { return labels_; }

 private:
  struct Rule {
    Column::Role role;
    int width;
    size_t first_number;
    uint64_t hash;
    bool holds_ids;
    int seen = 0;  // In this row.
  };

  void keep_cells(Row& row) const;
  bool parse_plain_cell(const Cell& cell, Row& row);
  void parse_cell(const Cell& cell, Row& row);
  void complete_variable(int column, Row& row) const;

  const ReadingPlan& plan_;
  std::vector<Rule> rules_;
  std::vector<int> variables_;  // The columns of that role.
  size_t number_count_ = 0;
  std::optional<int> label_column_;  // If labels are read.
  LabelReader labels_;
  std::vector<Cell> cells_;
  std::string_view label_;
};

}  // namespace flotilla

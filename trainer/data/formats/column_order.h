#pragma once

#include "flotilla/trainer/data/formats/format.h"

namespace flotilla {

// Maps each position in a file's rows to a column of the schema. It is a plain value, but the plan
// must outlive it.
class ColumnOrder {
 public:
  // Marks a position that holds none of the schema's columns.
  static constexpr int kNoColumn = -1;

  // Makes the order that the schema gives a file with no header.
  explicit ColumnOrder(const ReadingPlan& plan);

  // Makes the order of a file whose header has these names.
  ColumnOrder(const ReadingPlan& plan, std::span<const std::string_view> names);

  const std::vector<int>& columns() const { return columns_; }
  size_t size() const { return columns_.size(); }
  bool has_label() const;

  // Returns the names of the columns that the plan needs and this order lacks.
  std::vector<std::string> missing_names() const;

  // Returns how many positions hold a column that the plan needs.
  size_t needed_count() const;

  // Throws if a needed column is missing or comes twice. The message starts with `where`.
  void expect_complete(std::string_view where) const;

  // Returns this order less the label, or nothing if it has no label or the plan needs the label.
  std::optional<ColumnOrder> without_label() const;

 private:
  const ReadingPlan* plan_;
  std::vector<int> columns_;
};

}  // namespace flotilla

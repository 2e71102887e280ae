#pragma once

#include "flotilla/trainer/data/formats/format.h"

namespace flotilla {

// Maps each position in a file's rows to a column of the schema. It is a plain value, but the plan
// must outlive it.
class ColumnOrder {
 public:
  // Marks a position that holds none of the schema's columns.
  static constexpr int kNoColumn = -1;

  // Makes the order that the schema gives a file with no header. The file need not have the columns
  // that its folders give.
  explicit ColumnOrder(const ReadingPlan& plan, const std::vector<FolderCell>& folder_cells = {});

  // Makes the order of a file whose header has these names.
  ColumnOrder(const ReadingPlan& plan, const std::vector<FolderCell>& folder_cells,
              std::span<const std::string_view> names);

  // Adds a first position that holds no column.
  void skip_first_cell() { columns_.insert(columns_.begin(), kNoColumn); }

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
  std::vector<int> from_folders_;
};

}  // namespace flotilla

#pragma once

#include "flotilla/trainer/data/formats/format.h"

namespace flotilla {

// Which column stands at each position of a row, or kNoColumn.
class ColumnOrder {
 public:
  static constexpr int kNoColumn = -1;

  // That of a file with no header.
  explicit ColumnOrder(const ReadingPlan& plan);
  ColumnOrder(const ReadingPlan& plan, std::span<const std::string_view> names);

  const std::vector<int>& columns() const { return columns_; }
  size_t size() const { return columns_.size(); }
  bool has_label() const;

  // The names of the needed columns that it lacks, and the number that it has.
  std::vector<std::string> missing() const;
  size_t found() const;

  // Throws if it lacks one, or has one twice.
  void expect_complete(std::string_view where) const;

  // The same without the label, if the plan can do without.
  std::optional<ColumnOrder> unlabelled() const;

 private:
  const ReadingPlan* plan_;
  std::vector<int> columns_;
};

}  // namespace flotilla

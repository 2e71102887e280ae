#include "flotilla/trainer/data/formats/column_order.h"

#include <algorithm>

#include <numeric>

namespace flotilla {

ColumnOrder::ColumnOrder(const ReadingPlan& plan, const std::vector<FolderCell>& folder_cells)
    : ColumnOrder(plan, folder_cells,
                  std::vector<std::string_view>(plan.schema.positions().begin(),
                                                plan.schema.positions().end())) {
  if (columns_.empty()) {
    columns_.resize(plan.schema.columns_size());
    std::iota(columns_.begin(), columns_.end(), 0);
  }
  for (const int column : from_folders_) {
    if (plan.schema.columns(column).is_from_folders()) std::erase(columns_, column);
  }
}

ColumnOrder::ColumnOrder(const ReadingPlan& plan, const std::vector<FolderCell>& folder_cells,
                         std::span<const std::string_view> names)
    : plan_(&plan) {
  static_assert(kNoColumn == ColumnsByName::kNone);
  const ColumnsByName positions(plan.schema);
  for (const std::string_view name : names) columns_.push_back(positions.find(name));
  for (const FolderCell& cell : folder_cells) from_folders_.push_back(cell.column);
}

bool ColumnOrder::has_label() const {
  const std::optional<int> label = label_column(plan_->schema);
  return label && std::ranges::count(columns_, *label) != 0;
}

std::vector<std::string> ColumnOrder::missing_names() const {
  std::vector<bool> present(plan_->schema.columns_size());
  for (const int column : columns_) {
    if (column != kNoColumn) present[column] = true;
  }
  for (const int column : from_folders_) present[column] = true;
  std::vector<std::string> names;
  for (int c = 0; c < plan_->schema.columns_size(); ++c) {
    if (plan_->needs(c) && !present[c] && !plan_->may_lack(c))
      names.push_back(plan_->schema.columns(c).name());
  }
  return names;
}

size_t ColumnOrder::needed_count() const {
  return std::ranges::count_if(
      columns_, [&](int column) { return column != kNoColumn && plan_->needs(column); });
}

void ColumnOrder::expect_complete(std::string_view where) const {
  const std::vector<std::string> names = missing_names();
  if (!names.empty()) {
    const bool is_from_folders =
        std::ranges::any_of(plan_->schema.columns(), [&](const Column& column) {
          return column.is_from_folders() && std::ranges::count(names, column.name()) != 0;
        });
    fail(ErrorCode::kBadData, "{}: there is no column {}{}", where, quote_some(names),
         is_from_folders ? "; training took it from its folders' names, so put the file in such a "
                           "folder, or train with the column in --ignore"
                         : "");
  }
  std::vector<bool> present(plan_->schema.columns_size());
  for (const int column : columns_) {
    if (column == kNoColumn || !plan_->needs(column)) continue;
    if (present[column])
      fail(ErrorCode::kBadData, "{}: two columns are called {}; rename one", where,
           quote(plan_->schema.columns(column).name()));
    present[column] = true;
  }
}

std::optional<ColumnOrder> ColumnOrder::without_label() const {
  const int label = label_column(plan_->schema).value_or(0);
  if (!has_label() || plan_->needs(label)) return std::nullopt;
  ColumnOrder shorter = *this;
  std::erase_if(shorter.columns_, [&](int column) {
    if (column == kNoColumn || plan_->needs(column)) return false;
    const Column& described = plan_->schema.columns(column);
    return described.role() == Column::LABEL || described.is_weight();
  });
  return shorter;
}

}  // namespace flotilla

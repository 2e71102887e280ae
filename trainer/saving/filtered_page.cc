#include "flotilla/trainer/saving/filtered_page.h"

#include <algorithm>

#include "flotilla/runtime/table/show_click.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

// Returns the column at which each of the page's rows has its counts, if it has any.
std::optional<int64_t> counts_column(const TablePage& page, const VarDesc& table) {
  if (table.attrs.contains(kCountsShows)) return 0;
  const auto state = std::ranges::find(page.states, kCountsState);
  if (state == page.states.end()) return std::nullopt;
  return page.state_column(state - page.states.begin(), table.shape[1]);
}

// Returns these rows in this shape, which may leave their last columns out.
template <typename T>
Tensor some_rows(const Tensor& all, const std::vector<int64_t>& rows, const Shape& shape) {
  const int64_t width = element_count(shape, 1);
  const int64_t stride = element_count(all.shape(), 1);
  Tensor some;
  T* to = overwrite<T>(some, shape);
  for (const int64_t row : rows) to = std::copy_n(data<T>(all) + row * stride, width, to);
  return some;
}

}  // namespace

TablePage filtered_page(const TablePage& page, const VarDesc& table, const RowFilter& filter,
                        TableContents contents) {
  const std::optional<int64_t> column = counts_column(page, table);
  const int64_t stride = page.rows.values.shape()[1];
  const bool keeps_state = contents == TableContents::kTrainingState;
  TablePage result = keeps_state ? page : TablePage{.shard = page.shard};
  with_float_type(table.dtype, [&]<typename T>(T) {
    std::vector<int64_t> kept;
    for (int64_t row = 0; row < page.rows.ids.size(); ++row) {
      const int64_t* usage = data<int64_t>(page.usage) + row * TablePage::kUsageColumns;
      const T* counts = column ? data<T>(page.rows.values) + row * stride + *column : nullptr;
      if (filter_keeps(filter, usage[TablePage::kIdlePeriodsColumn], counts)) kept.push_back(row);
    }
    const int64_t count = std::ssize(kept);
    result.rows = {
        some_rows<int64_t>(page.rows.ids, kept, {count}),
        some_rows<T>(page.rows.values, kept, {count, keeps_state ? stride : table.shape[1]})};
    if (keeps_state)
      result.usage = some_rows<int64_t>(page.usage, kept, {count, TablePage::kUsageColumns});
  });
  return result;
}

}  // namespace flotilla

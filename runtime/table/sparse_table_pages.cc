// Copying a table out and in, a page at a time.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/prefetch.h"
#include "flotilla/runtime/table/sparse_table.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

constexpr int64_t kPageBytes = int64_t{4} << 20;

}  // namespace

int64_t TablePage::state_column(size_t state, int64_t width) const {
  const auto before = static_cast<int64_t>(state);
  if (state_widths.empty()) return (before + 1) * width;
  return std::accumulate(state_widths.begin(), state_widths.begin() + before, width);
}

void TablePage::set_pending(const std::vector<int64_t>& list) {
  pending =
      Tensor::from({std::ssize(list) / PendingIds::kListColumns, PendingIds::kListColumns}, list);
}

bool TablePage::is_empty() const {
  return rows.ids.size() == 0 && pending.size() == 0 && removed.size() == 0 && !replaces_rows &&
         !replaces_pending;
}

void check_shard_and_clock(int shard, int64_t clock) {
  if (shard < 0 || shard >= kShardCount || clock < 0 || clock > INT64_MAX / 2)
    fail_argument("a table has no shard {} at step {}", shard, clock);
}

void check_page(const TablePage& page, DataType dtype, int64_t width) {
  check_shard_and_clock(page.shard, page.clock);
  expect_tensor(page.rows.ids, kInt64, {kUnknownDim}, "the table's ids");
  const int64_t count = page.rows.ids.size();
  const auto is_possible = [](int64_t elements) { return elements > 0 && elements <= INT32_MAX; };
  if (!page.state_widths.empty() && (page.state_widths.size() != page.states.size() ||
                                     !std::ranges::all_of(page.state_widths, is_possible)))
    fail_argument("the table's states cannot have the widths {}", shape_text(page.state_widths));
  expect_tensor(page.rows.values, dtype, {count, page.state_column(page.states.size(), width)},
                "the table's rows");
  if (page.removed.defined()) expect_tensor(page.removed, kInt64, {kUnknownDim}, "the removed ids");
  if (!page.usage.defined()) return;
  expect_tensor(page.usage, kInt64, {count, TablePage::kUsageColumns}, "the rows' usage");
  expect_tensor(page.pending, kInt64, {kUnknownDim, PendingIds::kListColumns},
                "the ids that wait for a row");
}

TablePage SparseTable::page(int shard, int64_t first_row, bool for_training) const {
  if (shard < 0 || shard >= kShardCount || first_row < 0) {
    fail_argument("there is no row {} of shard {}", first_row, shard);
  }
  const Shard& source = shards_[shard];
  const int64_t count =
      std::clamp<int64_t>(std::ssize(source.index) - first_row, 0, page_rows(dtype_, width_));
  std::vector<int64_t> ids(count);
  source.index.copy_ids(first_row, count, ids.data());
  std::vector<RowView> rows;
  rows.reserve(count);
  for (const int64_t id : ids) {
    const Entry entry = entry_at(source, first_row + rows.size());
    rows.push_back({id, entry.row, for_training ? *entry.usage : Usage()});
  }
  TablePage page = page_of(shard, rows, for_training);
  if (!for_training) return page;
  if (first_row == 0) page.set_pending(pending_[shard].list());
  page.clock = clock_;
  return page;
}

// The page has no waiting ids, and no clock.
TablePage SparseTable::page_of(int shard, std::span<const RowView> rows, bool for_training) const {
  constexpr int64_t kRowsAhead = 4;
  const int64_t count = std::ssize(rows);
  TablePage page{shard};
  std::ranges::transform(rows, overwrite<int64_t>(page.rows.ids, {count}), &RowView::id);
  const size_t bytes = for_training ? row_bytes_ : weight_bytes();
  const auto columns = static_cast<int64_t>(bytes / element_size(dtype_));
  std::byte* to = overwrite_bytes(page.rows.values, dtype_, {count, columns}).data();
  for (int64_t r = 0; r < count; ++r) {
    for (size_t at = 0; r + kRowsAhead < count && at < bytes; at += kCacheLineBytes)
      prefetch_line(rows[r + kRowsAhead].row + at);
    std::memcpy(to + r * bytes, rows[r].row, bytes);
  }
  if (!for_training) return page;

  for (const State& state : states_) {
    page.states.push_back(state.name);
    page.state_widths.push_back(state.width);
  }
  if (std::ranges::count(page.state_widths, width_) == std::ssize(states_)) page.state_widths = {};
  int64_t* usage_row = overwrite<int64_t>(page.usage, {count, TablePage::kUsageColumns});
  for (const auto& [id, row, usage] : rows) {
    usage_row[TablePage::kLastStepColumn] = usage.last_step;
    usage_row[TablePage::kSightingsColumn] = usage.sightings;
    usage_row[TablePage::kIdlePeriodsColumn] = usage.idle_periods;
    usage_row += TablePage::kUsageColumns;
  }
  page.set_pending({});
  return page;
}

int64_t SparseTable::page_rows(DataType dtype, int64_t width) {
  return kPageBytes / (width * static_cast<int64_t>(element_size(dtype)));
}

void SparseTable::assign(const TablePage& page) {
  check_page(page, dtype_, width_);
  if (page.usage.defined() || page.replaces_rows || page.replaces_pending)
    prepare_rewrite(page.shard);
  drop_replaced(page);
  std::vector<Entry> targets;
  for (const int64_t id : page.rows.ids.values<int64_t>()) {
    prepare_rewrite(shard_of_id(id));
    targets.push_back(find_or_create(id));
  }
  const size_t element = element_size(dtype_);
  const size_t stride = page.rows.values.shape()[1] * element;
  const std::byte* from = bytes_of(page.rows.values).data();
  const auto copy_columns = [&](int64_t column, int64_t offset, int64_t count) {
    for (size_t r = 0; r < targets.size(); ++r)
      std::memcpy(targets[r].row + offset * element, from + r * stride + column * element,
                  count * element);
  };
  copy_columns(0, 0, width_);
  for (size_t s = 0; s < page.states.size(); ++s) {
    const int64_t column = page.state_column(s, width_);
    const auto own = std::ranges::find(states_, page.states[s], &State::name);
    if (own != states_.end() && own->width == page.state_column(s + 1, width_) - column)
      copy_columns(column, own->offset, own->width);
  }
  if (!page.usage.defined()) return;
  const int64_t* usage_row = data<int64_t>(page.usage);
  for (const Entry& target : targets) {
    *target.usage = {.last_step = usage_row[TablePage::kLastStepColumn],
                     .sightings = saturating_add(0, usage_row[TablePage::kSightingsColumn]),
                     .idle_periods = saturating_add(0, usage_row[TablePage::kIdlePeriodsColumn])};
    usage_row += TablePage::kUsageColumns;
  }
  may_have_pending_ = may_have_pending_ || page.pending.size() != 0;
  pending_[page.shard].assign(page.pending.values<int64_t>());
}

}  // namespace flotilla

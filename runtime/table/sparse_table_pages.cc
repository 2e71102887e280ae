// Copying a table out and in, a page at a time.
#include <algorithm>
#include <cstring>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/table/sparse_table.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

constexpr int64_t kPageBytes = int64_t{4} << 20;

}  // namespace

void check_shard_and_clock(int shard, int64_t clock) {
  if (shard < 0 || shard >= kShardCount || clock < 0 || clock > INT64_MAX / 2)
    fail_argument("a table has no shard {} at step {}", shard, clock);
}

void check_page(const TablePage& page, DataType dtype, int64_t width) {
  check_shard_and_clock(page.shard, page.clock);
  expect_tensor(page.rows.ids, kInt64, {kUnknownDim}, "the table's ids");
  const int64_t count = page.rows.ids.size();
  expect_tensor(page.rows.values, dtype, {count, (std::ssize(page.states) + 1) * width},
                "the table's rows");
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
  TablePage page{shard};
  source.index.copy_ids(first_row, count, overwrite<int64_t>(page.rows.ids, {count}));
  const int64_t parts = for_training ? std::ssize(states_) + 1 : 1;
  const size_t bytes = parts * weight_bytes();
  std::byte* to = overwrite_bytes(page.rows.values, dtype_, {count, parts * width_}).data();
  for (int64_t r = 0; r < count; ++r)
    std::memcpy(to + r * bytes, entry_at(source, first_row + r).row, bytes);
  if (!for_training) return page;

  for (const State& state : states_) page.states.push_back(state.name);
  int64_t* usage_row = overwrite<int64_t>(page.usage, {count, TablePage::kUsageColumns});
  for (int64_t r = 0; r < count; ++r) {
    const Usage usage = *entry_at(source, first_row + r).usage;
    usage_row[TablePage::kLastStepColumn] = usage.last_step;
    usage_row[TablePage::kSightingsColumn] = usage.sightings;
    usage_row[TablePage::kIdlePeriodsColumn] = usage.idle_periods;
    usage_row += TablePage::kUsageColumns;
  }
  const std::vector<int64_t> pending =
      first_row == 0 ? pending_[shard].list() : std::vector<int64_t>();
  page.pending = Tensor::from(
      {std::ssize(pending) / PendingIds::kListColumns, PendingIds::kListColumns}, pending);
  page.clock = clock_;
  return page;
}

int64_t SparseTable::page_rows(DataType dtype, int64_t width) {
  return kPageBytes / (width * static_cast<int64_t>(element_size(dtype)));
}

void SparseTable::assign(const TablePage& page) {
  check_page(page, dtype_, width_);
  std::vector<Entry> targets;
  for (const int64_t id : page.rows.ids.values<int64_t>()) targets.push_back(find_or_create(id));
  const int64_t parts = std::ssize(page.states) + 1;
  for (int64_t part = 0; part < parts; ++part) {
    if (part > 0 && std::ranges::count(states_, page.states[part - 1], &State::name) == 0) continue;
    const size_t offset =
        part == 0 ? 0 : state_offset(page.states[part - 1]) * element_size(dtype_);
    for (size_t r = 0; r < targets.size(); ++r) {
      std::memcpy(targets[r].row + offset,
                  &bytes_of(page.rows.values)[(r * parts + part) * weight_bytes()], weight_bytes());
    }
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

#include "flotilla/runtime/table/table_snapshot.h"

#include <algorithm>
#include <cstring>

#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {

TableSnapshot::TableSnapshot(SparseTable& table, bool is_delta, int64_t least_copy_limit)
    : table_(table),
      is_delta_(is_delta),
      clock_(table.clock_),
      first_step_(table.unchanged_clock_),
      shards_(kShardCount) {
  constexpr size_t kIdAndUsageBytes = (1 + TablePage::kUsageColumns) * sizeof(int64_t);
  for (int number = 0; number < kShardCount; ++number) {
    Shard& shard = shards_[number];
    SparseTable::ShardChanges& changes = table.changes_[number];
    PendingIds& pending = table.pending_[number];
    shard.rows = table.shards_[number].index.size();
    shard.is_whole = !is_delta || changes.is_rewritten;
    if (!shard.is_whole) shard.removed = std::move(changes.removed);
    pending.begin_snapshot(is_delta);
    whole_bytes_ +=
        static_cast<int64_t>(shard.rows * (table.row_bytes_ + kIdAndUsageBytes) +
                             pending.size() * PendingIds::kListColumns * sizeof(int64_t));
  }
  copy_limit_ = std::max(least_copy_limit, whole_bytes_ / 4);
}

std::vector<TablePage> TableSnapshot::take_shard(int shard) {
  Shard& taken = shards_.at(shard);
  std::vector<TablePage> pages;
  {
    const MutexLock lock(taken.mutex);
    if (!taken.is_copied) copy(shard);
    pages = std::move(taken.pages);
    set_held_bytes(taken, 0);
  }
  announce_room();
  return pages;
}

void TableSnapshot::release() {
  for (int number = 0; number < kShardCount; ++number) {
    Shard& shard = shards_[number];
    const MutexLock lock(shard.mutex);
    if (!shard.is_copied) table_.pending_[number].drop_snapshot();
    shard.old_rows = std::vector<std::byte>();
    shard.pages.clear();
    shard.is_copied = true;
  }
  is_released_ = true;
  announce_room();
}

std::unique_lock<Mutex> TableSnapshot::prepare_change(int64_t id) {
  const int number = shard_of_id(id);
  Shard& shard = shards_[number];
  if (shard.is_copied) return {};
  wait_for_room(shard);
  std::unique_lock lock(shard.mutex);
  const SparseTable::Shard& live = table_.shards_[number];
  const uint32_t row = live.index.find(id);
  if (shard.is_copied || row >= shard.rows) return lock;
  shard.is_changed.resize(shard.rows);
  if (shard.is_changed[row]) return lock;
  shard.is_changed[row] = true;
  const SparseTable::Entry entry = table_.entry_at(live, row);
  if (!includes(shard, *entry.usage)) return lock;

  const auto* usage = reinterpret_cast<const std::byte*>(entry.usage);
  shard.old_numbers.push_back(row);
  shard.old_rows.insert(shard.old_rows.end(), usage, usage + sizeof *entry.usage);
  shard.old_rows.insert(shard.old_rows.end(), entry.row, entry.row + table_.row_bytes_);
  set_held_bytes(shard, static_cast<int64_t>(shard.old_rows.capacity()));
  return lock;
}

void TableSnapshot::copy_early(int number) {
  Shard& shard = shards_[number];
  if (shard.is_copied) return;
  wait_for_room(shard);
  const MutexLock lock(shard.mutex);
  if (!shard.is_copied) copy(number);
}

void TableSnapshot::copy(int number) {
  Shard& shard = shards_[number];
  const SparseTable::Shard& live = table_.shards_[number];
  const size_t old_row_bytes = sizeof(SparseTable::Usage) + table_.row_bytes_;
  std::vector<std::pair<uint32_t, const std::byte*>> old_rows;
  old_rows.reserve(shard.old_numbers.size());
  for (const uint32_t row : shard.old_numbers)
    old_rows.emplace_back(row, &shard.old_rows[old_rows.size() * old_row_bytes]);
  std::ranges::sort(old_rows);

  std::vector<int64_t> ids(shard.rows);
  live.index.copy_ids(0, ids.size(), ids.data());
  std::vector<SparseTable::RowView> rows;
  auto old = old_rows.begin();
  for (size_t row = 0; row < shard.rows; ++row) {
    if (shard.is_changed.empty() || !shard.is_changed[row]) {
      const SparseTable::Entry entry = table_.entry_at(live, row);
      if (includes(shard, *entry.usage)) rows.push_back({ids[row], entry.row, *entry.usage});
    } else if (old != old_rows.end() && old->first == row) {
      SparseTable::RowView& view = rows.emplace_back(ids[row], old->second + sizeof(view.usage));
      std::memcpy(&view.usage, (old++)->second, sizeof view.usage);
    }
  }

  const auto page_rows = static_cast<size_t>(SparseTable::page_rows(table_.dtype_, table_.width_));
  int64_t bytes = 0;
  for (std::span rest(rows); !rest.empty() || shard.pages.empty();) {
    const size_t count = std::min(page_rows, rest.size());
    TablePage& page = shard.pages.emplace_back(table_.page_of(number, rest.first(count), true));
    page.clock = clock_;
    bytes += std::ssize(bytes_of(page.rows.values)) + std::ssize(bytes_of(page.usage));
    rest = rest.subspan(count);
  }
  TablePage& first = shard.pages.front();
  const auto [pending, has_all_pending] = table_.pending_[number].end_snapshot();
  first.set_pending(pending);
  first.replaces_pending = is_delta_ && has_all_pending;
  first.replaces_rows = is_delta_ && shard.is_whole;
  if (!shard.removed.empty())
    first.removed = Tensor::from({std::ssize(shard.removed)}, shard.removed);

  shard.old_rows = std::vector<std::byte>();
  set_held_bytes(shard, bytes + std::ssize(bytes_of(first.pending)));
  shard.is_copied = true;
}

void TableSnapshot::set_held_bytes(Shard& shard, int64_t bytes) {
  if (bytes != shard.held_bytes) held_bytes_ += bytes - std::exchange(shard.held_bytes, bytes);
}

void TableSnapshot::wait_for_room(const Shard& shard) {
  const auto may_go_on = [&] { return held_bytes_ <= copy_limit_ || shard.is_copied; };
  if (may_go_on()) return;
  const MutexLock lock(room_mutex_);
  has_room_.wait(room_mutex_, may_go_on);
}

void TableSnapshot::announce_room() {
  const MutexLock lock(room_mutex_);
  has_room_.notify_all();
}

std::shared_ptr<TableSnapshot> SparseTable::snapshot(bool is_delta, int64_t least_copy_limit) {
  copy_all_for_snapshot();
  snapshot_ = std::make_shared<TableSnapshot>(*this, is_delta, least_copy_limit);
  mark_unchanged();
  return snapshot_;
}

void SparseTable::mark_unchanged() {
  unchanged_clock_ = clock_;
  for (int shard = 0; shard < kShardCount; ++shard) {
    changes_[shard] = {.is_rewritten = false, .old_rows = shards_[shard].index.size()};
    pending_[shard].mark_unchanged();
  }
}

void SparseTable::prepare_rewrite(int shard) {
  if (snapshot_) snapshot_->copy_early(shard);
  if (!changes_[shard].is_rewritten) changes_[shard] = {};
}

void SparseTable::copy_all_for_snapshot() {
  for (int shard = 0; snapshot_ && shard < kShardCount; ++shard) snapshot_->copy_early(shard);
}

}  // namespace flotilla

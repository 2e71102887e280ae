// Which ids a table admits, and which rows it drops.
#include <algorithm>
#include <cmath>
#include <cstring>

#include <bit>
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/share.h"
#include "flotilla/runtime/table/show_click.h"
#include "flotilla/runtime/table/sparse_table.h"
#include "flotilla/runtime/table/table_snapshot.h"

namespace flotilla {
namespace {

constexpr int64_t kMostCounted = 1'000'000'000;

// Returns how many ids make one generation of a shard's PendingIds.
size_t pending_capacity(const TableLimits& limits) {
  constexpr int64_t kLeast = 16;
  constexpr int64_t kMost = 6000;
  return limits.max_rows == 0 ? kMost
                              : std::clamp(limits.max_rows / kShardCount * 2, kLeast, kMost);
}

}  // namespace

int eviction_group_count(int64_t max_rows) {
  constexpr int64_t kLeastGroupRows = 4096;
  if (max_rows <= 0) return kShardCount;
  return static_cast<int>(
      std::bit_floor<uint64_t>(std::clamp<int64_t>(max_rows / kLeastGroupRows, 1, kShardCount)));
}

void check_limits(const TableLimits& limits) {
  if (limits.min_count < 0 || limits.min_count > kMostCounted)
    fail_argument("min_count is {}; it must be from 0 to {}", limits.min_count, kMostCounted);
  if (!(limits.probability > 0 && limits.probability <= 1))
    fail_argument("the probability is {}; it must be above 0 and at most 1", limits.probability);
  if (limits.max_rows < 0)
    fail_argument("max_rows is {}; it must be 0, for no cap, or more", limits.max_rows);
}

void check_shrink(const ShrinkOptions& options) {
  if (options.unseen_periods.value_or(1) < 1)
    fail_argument("unseen_periods is {}; it must be at least 1",
                  options.unseen_periods.value_or(1));
  if (!(options.show_click_decay >= 0 && options.show_click_decay <= 1))
    fail_argument("show_click_decay is {}; it must be from 0 to 1", options.show_click_decay);
  if (!std::isfinite(options.score.of(1, 1) - options.min_score))
    fail_argument("min_score and the score's coefficients must be finite");
  if (options.min_count < 0)
    fail_argument("min_count is {}; it must be at least 0", options.min_count);
}

void check_filter(const RowFilter& filter) {
  check_shrink({.unseen_periods = filter.unseen_periods,
                .min_score = filter.min_score,
                .score = filter.score});
  if (!std::isfinite(filter.min_new_score)) fail_argument("min_new_score must be finite");
}

// Counts the sightings of an id that has no row. Returns its new row, or null if the limits do not
// admit it yet.
std::byte* SparseTable::admit(int64_t id, int64_t sightings) {
  if (sightings == 0 && !admits_all()) return nullptr;
  PendingIds& pending = pending_[shard_of_id(id)];
  const uint32_t total =
      limits_.min_count > 1 ? pending.add(id, sightings) : saturating_add(0, sightings);
  if (total < limits_.min_count) return nullptr;
  if (limits_.probability != 1) {
    const auto draws =
        static_cast<double>(std::min<int64_t>(sightings, total - limits_.min_count + 1));
    // The row's initial values use the counters from 0 up, so this draw counts down from the top.
    if (random_.fork(id).uniform(~clock_) < std::pow(1 - limits_.probability, draws))
      return nullptr;
  }
  if (may_have_pending_) pending.forget(id);
  const Entry entry = find_or_create(id);
  *entry.usage = {.last_step = clock_, .sightings = total, .idle_periods = 0};
  return entry.row;
}

void SparseTable::end_step() {
  ++clock_;
  if (snapshot_ && snapshot_->is_released()) snapshot_.reset();
  if (limits_.min_count > 1) {
    const size_t capacity = pending_capacity(limits_);
    for (int shard = 0; shard < kShardCount; ++shard) {
      if (pending_[shard].newer_size() < capacity) continue;
      if (snapshot_) snapshot_->copy_early(shard);
      pending_[shard].rotate();
    }
  }
  if (!defers_eviction_) evict();
}

// Keeps the rows for which keep(id, entry) is true. They close up in their order, and the slabs
// that become empty go back to the pool.
template <typename Keep>
void SparseTable::retain(int shard_number, Keep keep) {
  if (snapshot_) snapshot_->copy_early(shard_number);
  Shard& shard = shards_[shard_number];
  ShardChanges& changes = changes_[shard_number];
  const size_t old_rows = changes.old_rows;
  std::vector<int64_t> ids(shard.index.size());
  shard.index.copy_ids(0, ids.size(), ids.data());
  IdIndex kept;
  for (size_t number = 0; number < ids.size(); ++number) {
    const Entry from = entry_at(shard, number);
    if (!keep(ids[number], from)) {
      if (number >= old_rows) continue;
      changes.removed.push_back(ids[number]);
      --changes.old_rows;
      continue;
    }
    const Entry to = entry_at(shard, kept.insert(ids[number]));
    std::memmove(to.row, from.row, row_bytes_);
    *to.usage = *from.usage;
  }
  for (; shard.slabs.size() * slab_rows() >= kept.size() + slab_rows(); shard.slabs.pop_back())
    slabs_.give_back(shard.slabs.back());
  shard.index = std::move(kept);
}

void SparseTable::drop_replaced(const TablePage& page) {
  if (page.replaces_pending) pending_[page.shard] = PendingIds();
  if (!page.replaces_rows && !page.removed.defined()) return;
  IdIndex removed;
  if (page.removed.defined()) {
    for (const int64_t id : page.removed.values<int64_t>()) removed.insert(id);
  }
  retain(page.shard, [&](int64_t id, const Entry& /*entry*/) {
    return !page.replaces_rows && removed.find(id) == IdIndex::kAbsent;
  });
}

int SparseTable::group_count() const { return eviction_group_count(limits_.max_rows); }

void SparseTable::evict() {
  const int groups = group_count();
  for (int group = 0; limits_.max_rows != 0 && group < groups; ++group) {
    const Share part{group, groups};
    const int64_t cap = part.end(limits_.max_rows) - part.begin(limits_.max_rows);
    int64_t rows = 0;
    for (int shard = group; shard < kShardCount; shard += groups)
      rows += std::ssize(shards_[shard].index);
    if (rows > cap) evict_from_group(group, groups, cap);
  }
}

// A full group drops a sixteenth of its cap at once, so that one scan makes room for many new rows.
void SparseTable::evict_from_group(int group, int groups, int64_t cap) {
  using Recency = std::pair<int64_t, int64_t>;  // A row's last step, and its id to break a tie.
  std::vector<Recency> order;
  std::vector<int64_t> ids;
  for (int s = group; s < kShardCount; s += groups) {
    const Shard& shard = shards_[s];
    ids.resize(shard.index.size());
    shard.index.copy_ids(0, ids.size(), ids.data());
    for (size_t number = 0; number < ids.size(); ++number)
      order.emplace_back(entry_at(shard, number).usage->last_step, ids[number]);
  }
  const auto last_to_go = order.end() - (cap - cap / 16) - 1;
  std::ranges::nth_element(order, last_to_go);
  std::vector<bool> loses_rows(kShardCount);
  for (auto row = order.begin(); row <= last_to_go; ++row)
    loses_rows[shard_of_id(row->second)] = true;
  for (int s = group; s < kShardCount; s += groups) {
    if (!loses_rows[s]) continue;
    retain(s, [&](int64_t id, const Entry& entry) {
      return Recency(entry.usage->last_step, id) > *last_to_go;
    });
  }
}

// Returns how many elements lie between the start of a row and its counts, if it has any.
std::optional<int64_t> SparseTable::counts_offset() const {
  if (counts_shows_) return 0;
  const auto state = std::ranges::find(states_, kCountsState, &State::name);
  if (state == states_.end() || state->width != kCountColumns) return std::nullopt;
  return state->offset;
}

// Returns whether the row's score is high enough for it to stay. Its counts are at `offset`.
bool SparseTable::decay_and_judge(std::byte* row, int64_t offset,
                                  const ShrinkOptions& options) const {
  return with_float_type(dtype_, [&]<typename T>(T) {
    T* counts = reinterpret_cast<T*>(row) + offset;
    counts[kShowsColumn] *= static_cast<T>(options.show_click_decay);
    counts[kClicksColumn] *= static_cast<T>(options.show_click_decay);
    return options.score.of(counts[kShowsColumn], counts[kClicksColumn]) >= options.min_score;
  });
}

void SparseTable::shrink(const ShrinkOptions& options) {
  check_shrink(options);
  const std::optional<int64_t> counts = counts_offset();
  for (int s = 0; s < kShardCount; ++s) {
    const Shard& shard = shards_[s];
    if (shard.index.size() != 0) prepare_rewrite(s);
    if (options.unseen_periods || options.min_count > 0 || counts) {
      retain(s, [&](int64_t /*id*/, const Entry& entry) {
        return entry.usage->idle_periods < options.unseen_periods.value_or(INT64_MAX) &&
               entry.usage->sightings >= options.min_count &&
               (!counts || decay_and_judge(entry.row, *counts, options));
      });
    }
    for (size_t number = 0; options.ends_period && number < shard.index.size(); ++number) {
      uint32_t& periods = entry_at(shard, number).usage->idle_periods;
      periods = saturating_add(periods, 1);
    }
  }
}

void SparseTable::mark_saved(const RowFilter& filter) {
  const std::optional<int64_t> offset = counts_offset();
  if (!offset) return;
  with_float_type(dtype_, [&]<typename T>(T) {
    for (int s = 0; s < kShardCount; ++s) {
      const Shard& shard = shards_[s];
      if (shard.index.size() != 0) prepare_rewrite(s);
      for (size_t number = 0; number < shard.index.size(); ++number) {
        const Entry entry = entry_at(shard, number);
        T* counts = reinterpret_cast<T*>(entry.row) + *offset;
        if (filter_keeps(filter, entry.usage->idle_periods, counts)) counts[kNewScoreColumn] = 0;
      }
    }
  });
}

}  // namespace flotilla

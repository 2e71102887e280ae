#include "flotilla/runtime/table/sparse_table.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "flotilla/runtime/base/copy_row.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/prefetch.h"
#include "flotilla/runtime/table/show_click.h"
#include "flotilla/runtime/table/table_snapshot.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

constexpr size_t kProbeBatch = 64;            // Look-ups whose cache misses overlap.
constexpr size_t kMostPrefetchedBytes = 256;  // The processor follows a longer row by itself.

constexpr size_t kSlabBytes = 16 << 10;
constexpr size_t kMostSlabRows = 128;
constexpr int64_t kWidest = int64_t{1} << 16;

}  // namespace

SparseTable::SparseTable(DataType dtype, int64_t width, Distribution initial, Random random,
                         const TableLimits& limits)
    : dtype_(dtype),
      width_(width),
      initial_(initial),
      random_(random),
      limits_(limits),
      pending_(kShardCount),
      may_have_pending_(limits.min_count > 1) {
  if (!is_float(dtype) || width < 1 || width > kWidest) {
    fail_argument("a table holds 1 to {} float32 or float64 numbers a row, not {} of {}", kWidest,
                  width, dtype_name(dtype));
  }
  check_limits(limits);
  lay_out_rows();
}

int64_t SparseTable::size() const {
  int64_t rows = 0;
  for (const Shard& shard : shards_) rows += std::ssize(shard.index);
  return rows;
}

bool SparseTable::contains(int64_t id) const {
  if (stored_) return stored_->contains(id);
  return shards_[shard_of_id(id)].index.find(id) != IdIndex::kAbsent;
}

void SparseTable::add_state(const std::string& name, double initial_value,
                            std::optional<int64_t> elements) {
  if (std::ranges::count(states_, name, &State::name) != 0) return;
  if (size() != 0) {
    fail(ErrorCode::kFailedPrecondition, "the state {} cannot be added to a table that has rows",
         quote(name));
  }
  const int64_t width = elements.value_or(width_);
  if (width < 1 || width > 4 * kWidest)
    fail_argument("the state {} cannot have {} elements", quote(name), width);
  copy_all_for_snapshot();
  const auto offset = static_cast<int64_t>(row_bytes_ / element_size(dtype_));
  states_.push_back({name, initial_value, offset, width});
  lay_out_rows();
}

int64_t SparseTable::state_offset(std::string_view name) const {
  const auto found = std::ranges::find(states_, name, &State::name);
  if (found == states_.end()) {
    fail(ErrorCode::kFailedPrecondition,
         "the table has no optimizer state {}; run the startup program after minimize",
         quote(name));
  }
  return found->offset;
}

void SparseTable::read(std::span<const int64_t> ids, Absent absent, Tensor& rows,
                       ThreadTeam& team) const {
  std::byte* out = overwrite_bytes(rows, dtype_, {std::ssize(ids), width_}).data();
  team.run_ranges(std::ssize(ids), kLeastIdsOfAThread, [&](int64_t first, int64_t end) {
    read_into(ids.subspan(first, end - first), absent, out + first * weight_bytes());
  });
}

void SparseTable::read_into(std::span<const int64_t> ids, Absent absent, std::byte* out) const {
  if (stored_) return stored_->read(ids, out);
  const size_t bytes = weight_bytes();
  std::array<Entry, kProbeBatch> found;
  for (size_t first = 0; first < ids.size(); first += kProbeBatch) {
    const auto batch = ids.subspan(first, std::min(kProbeBatch, ids.size() - first));
    locate(batch, false, found.data());
    for (size_t i = 0; i < batch.size(); ++i, out += bytes) {
      if (found[i].row != nullptr) {
        copy_row(out, found[i].row, bytes);
      } else if ((absent == Absent::kZero && !keeps_initial_values_) || !admits_all()) {
        std::memset(out, 0, bytes);
      } else {
        write_initial_weights(batch[i], out);
      }
    }
  }
}

void SparseTable::find_for_update(std::span<const int64_t> ids, std::span<const int64_t> counts,
                                  std::vector<std::byte*>& rows) {
  rows.resize(ids.size());
  std::array<Entry, kProbeBatch> found;
  for (size_t first = 0; first < ids.size(); first += kProbeBatch) {
    const auto batch = ids.subspan(first, std::min(kProbeBatch, ids.size() - first));
    locate(batch, true, found.data());
    for (size_t i = 0; limits_.min_count > 1 && i < batch.size(); ++i) {
      if (found[i].row == nullptr) pending_[shard_of_id(batch[i])].prefetch(batch[i]);
    }
    for (size_t i = 0; i < batch.size(); ++i) {
      const auto [row, usage] = found[i];
      const int64_t count = counts[first + i];
      const std::unique_lock<Mutex> lock =
          snapshot_ ? snapshot_->prepare_change(batch[i]) : std::unique_lock<Mutex>();
      if (row != nullptr) {
        *usage = {.last_step = clock_,
                  .sightings = saturating_add(usage->sightings, count),
                  .idle_periods = 0};
      }
      rows[first + i] = row != nullptr ? row : admit(batch[i], count);
    }
  }
}

void SparseTable::clear() {
  copy_all_for_snapshot();
  lay_out_rows();
  pending_ = std::vector<PendingIds>(kShardCount);
  set_clock(0);
}

void SparseTable::set_clock(int64_t clock) {
  clock_ = clock;
  unchanged_clock_ = std::min(unchanged_clock_, clock);
}

// Computes the sizes of rows and slabs from the states, and drops any rows.
void SparseTable::lay_out_rows() {
  row_bytes_ = weight_bytes();
  for (const State& state : states_) row_bytes_ += state.width * element_size(dtype_);
  const size_t bytes = sizeof(Usage) + row_bytes_;
  slab_bits_ =
      std::countr_zero(std::bit_floor(std::clamp<size_t>(kSlabBytes / bytes, 1, kMostSlabRows)));
  shards_ = std::vector<Shard>(kShardCount);
  changes_ = std::vector<ShardChanges>(kShardCount);
  slabs_ = SlabPool(slab_rows() * bytes);
}

SparseTable::Entry SparseTable::find_or_create(int64_t id) {
  Shard& shard = shards_[shard_of_id(id)];
  const size_t known = shard.index.size();
  if (known == shard.slabs.size() * slab_rows()) {
    const MutexLock lock(*slabs_mutex_);
    shard.slabs.push_back(slabs_.take());
  }
  const uint32_t number = shard.index.insert(id);
  const Entry entry = entry_at(shard, number);
  if (number != known) return entry;

  write_initial_weights(id, entry.row);
  *entry.usage = {.last_step = clock_, .sightings = 0, .idle_periods = 0};
  with_float_type(dtype_, [&]<typename T>(T) {
    T* next = reinterpret_cast<T*>(entry.row) + width_;
    for (const State& state : states_) {
      next = std::fill_n(next, state.width, static_cast<T>(state.initial_value));
    }
  });
  return entry;
}

void SparseTable::write_initial_weights(int64_t id, std::byte* row) const {
  const Random random = random_of(id);
  with_float_type(dtype_, [&]<typename T>(T) {
    T* weights = reinterpret_cast<T*>(row);
    for (int64_t c = 0; c < width_; ++c) weights[c] = static_cast<T>(initial_.draw(random, c));
    if (counts_shows_) std::fill_n(weights, kCountColumns, T{0});
  });
}

// Sets entries[i] to the row of ids[i], or to nulls if it has none, for at most kProbeBatch ids.
// Each pass over the ids prefetches what the next pass reads: index slots, then the slabs'
// addresses, then rows. For an absent id that is to be trained, it prefetches the memory of its
// shard's next row.
void SparseTable::locate(std::span<const int64_t> ids, bool to_train, Entry* entries) const {
  std::array<int, kProbeBatch> shard_numbers;
  shards_of_ids(ids, shard_numbers.data());
  std::array<const Shard*, kProbeBatch> shards;
  std::array<uint32_t, kProbeBatch> numbers;
  for (size_t i = 0; i < ids.size(); ++i) {
    shards[i] = &shards_[shard_numbers[i]];
    shards[i]->index.prefetch(ids[i]);
  }
  for (size_t i = 0; i < ids.size(); ++i) {
    numbers[i] = shards[i]->index.find(ids[i]);
    const size_t number = std::min<size_t>(numbers[i], shards[i]->index.size());
    prefetch_line(static_cast<const void*>(shards[i]->slabs.data() + (number >> slab_bits_)));
  }
  const size_t bytes = std::min(to_train ? row_bytes_ : weight_bytes(), kMostPrefetchedBytes);
  for (size_t i = 0; i < ids.size(); ++i) {
    const Shard& shard = *shards[i];
    const bool is_absent = numbers[i] == IdIndex::kAbsent;
    const size_t number = is_absent ? shard.index.size() : numbers[i];
    entries[i] = {};
    if (is_absent && (!to_train || number >> slab_bits_ == shard.slabs.size())) continue;
    const Entry entry = entry_at(shard, number);
    for (size_t at = 0; at < bytes; at += kCacheLineBytes) prefetch_line(entry.row + at);
    prefetch_line(entry.row + bytes - 1);
    if (to_train) prefetch_line(entry.usage);
    if (!is_absent) entries[i] = entry;
  }
}

}  // namespace flotilla

#include "flotilla/runtime/sparse_table.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "flotilla/runtime/fail.h"
#include "flotilla/runtime/hash.h"
#include "flotilla/runtime/tensor_access.h"

namespace flotilla {
namespace {

constexpr size_t kProbeBatch = 64;  // Look-ups whose cache misses overlap.

constexpr int64_t kWidest = int64_t{1} << 16;

}  // namespace

SparseTable::SparseTable(DataType dtype, int64_t width, Distribution initial, Random random,
                         const TableLimits& limits)
    : dtype_(dtype),
      width_(width),
      row_bytes_(weight_bytes() + sizeof(Usage)),
      initial_(initial),
      random_(random),
      limits_(limits),
      shards_(kShardCount) {
  if (dtype == kInt64 || width < 1 || width > kWidest) {
    fail_argument("a table holds 1 to {} float32 or float64 numbers a row, not {} of {}", kWidest,
                  width, dtype_name(dtype));
  }
  check_limits(limits);
}

int64_t SparseTable::size() const {
  int64_t rows = 0;
  for (const Shard& shard : shards_) rows += std::ssize(shard.index);
  return rows;
}

bool SparseTable::contains(int64_t id) const {
  return shards_[shard_of_hash(hash_id(id))].index.find(id) != IdIndex::kAbsent;
}

void SparseTable::add_state(const std::string& name, double initial_value) {
  if (std::ranges::count(states_, name, &State::name) != 0) return;
  if (size() != 0) {
    fail(ErrorCode::kFailedPrecondition, "the state {} cannot be added to a table that has rows",
         quote(name));
  }
  states_.push_back({name, initial_value});
  row_bytes_ += weight_bytes();
}

int64_t SparseTable::state_offset(std::string_view name) const {
  const auto found = std::ranges::find(states_, name, &State::name);
  if (found == states_.end()) {
    fail(ErrorCode::kFailedPrecondition,
         "the table has no optimizer state {}; run the startup program after minimize",
         quote(name));
  }
  return (found - states_.begin() + 1) * width_;
}

void SparseTable::read(std::span<const int64_t> ids, Absent absent, Tensor& rows) const {
  std::byte* out = overwrite_bytes(rows, dtype_, {std::ssize(ids), width_}).data();
  const size_t bytes = weight_bytes();
  std::array<std::byte*, kProbeBatch> found{};
  for (size_t first = 0; first < ids.size(); first += kProbeBatch) {
    const auto batch = ids.subspan(first, std::min(kProbeBatch, ids.size() - first));
    locate(batch, found.data());
    for (size_t i = 0; i < batch.size(); ++i, out += bytes) {
      if (found[i] != nullptr) {
        std::memcpy(out, found[i], bytes);
      } else if (absent == Absent::kZero || !admits_all()) {
        std::memset(out, 0, bytes);
      } else {
        write_initial_weights(batch[i], out);
      }
    }
  }
}

void SparseTable::visit(std::span<const int64_t> ids, std::span<const int64_t> counts,
                        std::vector<std::byte*>& rows) {
  rows.resize(ids.size());
  for (size_t first = 0; first < ids.size(); first += kProbeBatch) {
    const size_t end = std::min(first + kProbeBatch, ids.size());
    locate(ids.subspan(first, end - first), &rows[first]);
    for (size_t i = first; i < end; ++i) {
      if (rows[i] == nullptr) {
        rows[i] = admit(ids[i], counts[i]);
      } else {
        set_usage(rows[i], {clock_, add_sightings(usage_of(rows[i]).sightings, counts[i]), 0});
      }
    }
  }
}

void SparseTable::clear() {
  shards_ = std::vector<Shard>(kShardCount);
  clock_ = 0;
}

// It may not be aligned.
SparseTable::Usage SparseTable::usage_of(const std::byte* row) const {
  Usage usage{};
  std::memcpy(&usage, row + row_bytes_ - sizeof usage, sizeof usage);
  return usage;
}

void SparseTable::set_usage(std::byte* row, const Usage& usage) const {
  std::memcpy(row + row_bytes_ - sizeof usage, &usage, sizeof usage);
}

SparseTable::Shard& SparseTable::shard_of(int64_t id) {
  return shards_[shard_of_hash(hash_id(id))];
}

std::byte* SparseTable::find_or_create(int64_t id) {
  Shard& shard = shard_of(id);
  const size_t known = shard.index.size();
  if (known == shard.slabs.size() * kSlabRows) {
    shard.slabs.push_back(std::make_unique_for_overwrite<std::byte[]>(kSlabRows * row_bytes_));
  }
  const uint32_t number = shard.index.insert(id);
  std::byte* row = row_address(shard, number);
  if (number != known) return row;

  write_initial_weights(id, row);
  set_usage(row, {clock_, 0, 0});
  with_float_type(dtype_, [&]<typename T>(T) {
    T* next = reinterpret_cast<T*>(row) + width_;
    for (const State& state : states_) {
      next = std::fill_n(next, width_, static_cast<T>(state.initial_value));
    }
  });
  return row;
}

void SparseTable::write_initial_weights(int64_t id, std::byte* row) const {
  const Random random = random_.fork(id);
  with_float_type(dtype_, [&]<typename T>(T) {
    T* weights = reinterpret_cast<T*>(row);
    for (int64_t c = 0; c < width_; ++c) weights[c] = static_cast<T>(initial_.draw(random, c));
  });
}

// Two passes over at most kProbeBatch ids: the first fetches index slots and the second rows.
void SparseTable::locate(std::span<const int64_t> ids, std::byte** rows) const {
  std::array<const Shard*, kProbeBatch> shards{};
  for (size_t i = 0; i < ids.size(); ++i) {
    shards[i] = &shards_[shard_of_hash(hash_id(ids[i]))];
    shards[i]->index.prefetch(ids[i]);
  }
  for (size_t i = 0; i < ids.size(); ++i) {
    const uint32_t number = shards[i]->index.find(ids[i]);
    rows[i] = nullptr;
    if (number == IdIndex::kAbsent) continue;
    rows[i] = row_address(*shards[i], number);
    __builtin_prefetch(rows[i]);
    __builtin_prefetch(rows[i] + weight_bytes() - 1);
  }
}

}  // namespace flotilla

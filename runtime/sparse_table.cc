#include "flotilla/runtime/sparse_table.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "flotilla/runtime/fail.h"
#include "flotilla/runtime/hash.h"
#include "flotilla/runtime/tensor_access.h"

namespace flotilla {
namespace {

constexpr uint32_t kSlabRows = 128;
constexpr size_t kProbeBatch = 64;  // Look-ups whose cache misses overlap.
constexpr int64_t kPageBytes = int64_t{4} << 20;
constexpr int64_t kWidest = int64_t{1} << 16;

}  // namespace

SparseTable::SparseTable(DataType dtype, int64_t width, Distribution initial, Random random)
    : dtype_(dtype),
      width_(width),
      row_bytes_(weight_bytes()),
      initial_(initial),
      random_(random),
      shards_(kShardCount) {
  if (dtype == kInt64 || width < 1 || width > kWidest) {
    fail_argument("a table holds 1 to {} float32 or float64 numbers a row, not {} of {}", kWidest,
                  width, dtype_name(dtype));
  }
}

int64_t SparseTable::size() const {
  int64_t rows = 0;
  for (const Shard& shard : shards_) rows += std::ssize(shard.index);
  return rows;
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
      } else if (absent == Absent::kZero) {
        std::memset(out, 0, bytes);
      } else {
        write_initial_weights(batch[i], out);
      }
    }
  }
}

void SparseTable::find_or_create(std::span<const int64_t> ids, std::vector<std::byte*>& rows) {
  rows.resize(ids.size());
  for (size_t first = 0; first < ids.size(); first += kProbeBatch) {
    const size_t end = std::min(first + kProbeBatch, ids.size());
    locate(ids.subspan(first, end - first), &rows[first]);
    for (size_t i = first; i < end; ++i) {
      if (rows[i] == nullptr) rows[i] = create(ids[i]);
    }
  }
}

std::vector<std::string> SparseTable::state_names() const {
  std::vector<std::string> names;
  names.reserve(states_.size());
  for (const State& state : states_) names.push_back(state.name);
  return names;
}

void SparseTable::assign(const SparseRows& rows, const std::vector<std::string>& states) {
  const int64_t parts = std::ssize(states) + 1;
  expect_tensor(rows.values, dtype_, {rows.ids.size(), parts * width_}, "the table's rows");
  std::vector<std::byte*> targets;
  find_or_create(rows.ids.values<int64_t>(), targets);
  for (int64_t part = 0; part < parts; ++part) {
    if (part > 0 && std::ranges::count(states_, states[part - 1], &State::name) == 0) continue;
    const size_t offset = part == 0 ? 0 : state_offset(states[part - 1]) * element_size(dtype_);
    for (size_t r = 0; r < targets.size(); ++r) {
      std::memcpy(targets[r] + offset, &bytes_of(rows.values)[(r * parts + part) * weight_bytes()],
                  weight_bytes());
    }
  }
}

void SparseTable::clear() { shards_ = std::vector<Shard>(kShardCount); }

SparseRows SparseTable::page(int shard, int64_t first_row, bool with_states) const {
  if (shard < 0 || shard >= kShardCount || first_row < 0) {
    fail_argument("there is no row {} of shard {}", first_row, shard);
  }
  const IdIndex& index = shards_[shard].index;
  const int64_t count =
      std::clamp<int64_t>(std::ssize(index) - first_row, 0, page_rows(dtype_, width_));
  SparseRows rows;
  index.copy_ids(first_row, count, overwrite<int64_t>(rows.ids, {count}));
  const int64_t parts = with_states ? std::ssize(states_) + 1 : 1;
  const size_t bytes = parts * weight_bytes();
  std::byte* to = overwrite_bytes(rows.values, dtype_, {count, parts * width_}).data();
  for (int64_t r = 0; r < count; ++r) {
    std::memcpy(to + r * bytes, row_address(shards_[shard], first_row + r), bytes);
  }
  return rows;
}

int64_t SparseTable::page_rows(DataType dtype, int64_t width) {
  return kPageBytes / (width * static_cast<int64_t>(element_size(dtype)));
}

size_t SparseTable::weight_bytes() const { return width_ * element_size(dtype_); }

std::byte* SparseTable::row_address(const Shard& shard, uint32_t number) const {
  return shard.slabs[number / kSlabRows].get() + number % kSlabRows * row_bytes_;
}

std::byte* SparseTable::create(int64_t id) {
  Shard& shard = shards_[shard_of_hash(hash_id(id))];
  const size_t known = shard.index.size();
  if (known == shard.slabs.size() * kSlabRows) {
    shard.slabs.push_back(std::make_unique_for_overwrite<std::byte[]>(kSlabRows * row_bytes_));
  }
  const uint32_t number = shard.index.insert(id);
  std::byte* row = row_address(shard, number);
  if (number != known) return row;  // It came earlier in the same batch.

  write_initial_weights(id, row);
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

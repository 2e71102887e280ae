#include "flotilla/runtime/table/pending_ids.h"

namespace flotilla {
namespace {

uint32_t storable(uint32_t count) { return std::min(count, IdIndex::kAbsent - 1); }

}  // namespace

uint32_t PendingIds::add(int64_t id, int64_t sightings) {
  auto& [newer, older] = generations_;
  uint32_t known = newer.find(id);
  if (known == IdIndex::kAbsent) known = older.find(id);
  const uint32_t count = saturating_add(known == IdIndex::kAbsent ? 0 : known, sightings);
  newer.put(id, storable(count));
  return count;
}

void PendingIds::forget(int64_t id) {
  for (IdIndex& generation : generations_) {
    if (generation.find(id) != IdIndex::kAbsent) generation.put(id, 0);
  }
}

void PendingIds::rotate_if_full(size_t capacity) {
  auto& [newer, older] = generations_;
  if (newer.size() < capacity) return;
  std::swap(newer, older);
  newer.clear();
}

std::vector<int64_t> PendingIds::list() const {
  std::vector<int64_t> entries;
  for (int64_t age = 0; age < 2; ++age) {
    for (const auto& [id, count] : generations_[age].sorted_entries()) {
      std::array<int64_t, kListColumns> entry = {};
      entry[kIdColumn] = id;
      entry[kCountColumn] = count;
      entry[kGenerationColumn] = age;
      entries.insert(entries.end(), entry.begin(), entry.end());
    }
  }
  return entries;
}

void PendingIds::assign(std::span<const int64_t> list) {
  for (; list.size() >= kListColumns; list = list.subspan(kListColumns)) {
    IdIndex& generation = generations_[list[kGenerationColumn] == 0 ? 0 : 1];
    generation.put(list[kIdColumn], storable(saturating_add(0, list[kCountColumn])));
  }
}

}  // namespace flotilla

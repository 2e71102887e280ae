#include "flotilla/runtime/table/pending_ids.h"

namespace flotilla {

uint32_t PendingIds::add(int64_t id, int64_t sightings) {
  auto& [newer, older] = generations_;
  const size_t known = newer.counts.size();
  uint32_t& count = newer.count_of(id);
  if (newer.counts.size() != known) {
    const uint32_t number = older.index.find(id);
    if (number != IdIndex::kAbsent) count = older.counts[number];
  }
  return count = saturating_add(count, sightings);
}

void PendingIds::forget(int64_t id) {
  for (Generation& generation : generations_) {
    const uint32_t number = generation.index.find(id);
    if (number != IdIndex::kAbsent) generation.counts[number] = 0;
  }
}

void PendingIds::rotate_if_full(size_t capacity) {
  auto& [newer, older] = generations_;
  if (newer.counts.size() < capacity) return;
  std::swap(newer, older);
  newer.index.clear();
  newer.counts.clear();
}

std::vector<int64_t> PendingIds::list() const {
  std::vector<int64_t> entries;
  for (int64_t age = 0; age < 2; ++age) {
    const Generation& generation = generations_[age];
    std::vector<int64_t> ids(generation.counts.size());
    generation.index.copy_ids(0, ids.size(), ids.data());
    for (size_t i = 0; i < ids.size(); ++i) {
      std::array<int64_t, kListColumns> entry = {};
      entry[kIdColumn] = ids[i];
      entry[kCountColumn] = generation.counts[i];
      entry[kGenerationColumn] = age;
      entries.insert(entries.end(), entry.begin(), entry.end());
    }
  }
  return entries;
}

void PendingIds::assign(std::span<const int64_t> list) {
  for (; list.size() >= kListColumns; list = list.subspan(kListColumns)) {
    Generation& generation = generations_[list[kGenerationColumn] == 0 ? 0 : 1];
    generation.count_of(list[kIdColumn]) = saturating_add(0, list[kCountColumn]);
  }
}

uint32_t& PendingIds::Generation::count_of(int64_t id) {
  const uint32_t number = index.insert(id);
  if (number == counts.size()) counts.push_back(0);
  return counts[number];
}

}  // namespace flotilla

#include "flotilla/runtime/table/pending_ids.h"

namespace flotilla {
namespace {

// A snapshot's old count for an id that its generation did not have.
constexpr uint32_t kWasAbsent = IdIndex::kAbsent - 1;

uint32_t storable(uint32_t count) { return std::min(count, kWasAbsent - 1); }

void append_entry(int64_t id, uint32_t count, int64_t age, std::vector<int64_t>& entries) {
  std::array<int64_t, PendingIds::kListColumns> entry = {};
  entry[PendingIds::kIdColumn] = id;
  entry[PendingIds::kCountColumn] = count;
  entry[PendingIds::kGenerationColumn] = age;
  entries.insert(entries.end(), entry.begin(), entry.end());
}

}  // namespace

uint32_t PendingIds::add(int64_t id, int64_t sightings) {
  note_change(id);
  auto& [newer, older] = generations_;
  uint32_t known = newer.find(id);
  if (known == IdIndex::kAbsent) known = older.find(id);
  const uint32_t count = saturating_add(known == IdIndex::kAbsent ? 0 : known, sightings);
  newer.put(id, storable(count));
  return count;
}

void PendingIds::forget(int64_t id) {
  for (IdIndex& generation : generations_) {
    if (generation.find(id) == IdIndex::kAbsent) continue;
    note_change(id);
    generation.put(id, 0);
  }
}

void PendingIds::rotate() {
  auto& [newer, older] = generations_;
  mark_rewritten();
  std::swap(newer, older);
  newer.clear();
}

std::vector<int64_t> PendingIds::list() const {
  std::vector<int64_t> entries;
  for (int64_t age = 0; age < 2; ++age) {
    for (const auto& [id, count] : generations_[age].sorted_entries())
      append_entry(id, count, age, entries);
  }
  return entries;
}

void PendingIds::assign(std::span<const int64_t> list) {
  if (!list.empty()) mark_rewritten();
  for (; list.size() >= kListColumns; list = list.subspan(kListColumns)) {
    IdIndex& generation = generations_[list[kGenerationColumn] == 0 ? 0 : 1];
    generation.put(list[kIdColumn], storable(saturating_add(0, list[kCountColumn])));
  }
}

void PendingIds::mark_unchanged() {
  changed_.clear();
  is_rewritten_ = false;
}

void PendingIds::begin_snapshot(bool is_delta) {
  fixed_ = std::make_unique<Fixed>(!is_delta || is_rewritten_, std::move(changed_));
}

PendingIds::Snapshot PendingIds::end_snapshot() {
  const std::unique_ptr<Fixed> fixed = std::move(fixed_);
  std::vector<int64_t>& changed = fixed->changed;
  std::ranges::sort(changed);
  changed.erase(std::ranges::unique(changed).begin(), changed.end());
  Snapshot snapshot{{}, fixed->is_whole};
  for (int64_t age = 0; age < 2; ++age) {
    const auto append_as_it_was = [&](int64_t id, uint32_t count) {
      if (const uint32_t old = fixed->old_counts[age].find(id); old != IdIndex::kAbsent)
        count = old;
      if (count < kWasAbsent) append_entry(id, count, age, snapshot.list);
    };
    if (fixed->is_whole) {
      for (const auto& [id, count] : generations_[age].sorted_entries())
        append_as_it_was(id, count);
    } else {
      for (const int64_t id : changed) append_as_it_was(id, generations_[age].find(id));
    }
  }
  return snapshot;
}

void PendingIds::note_change(int64_t id) {
  for (int age = 0; fixed_ && age < 2; ++age) {
    IdIndex& old_counts = fixed_->old_counts[age];
    if (old_counts.find(id) == IdIndex::kAbsent)
      old_counts.put(id, std::min(generations_[age].find(id), kWasAbsent));
  }
  if (is_rewritten_) return;
  changed_.push_back(id);
  // Beyond this, a list of the changes would save nothing.
  constexpr size_t kSpareChanges = 64;
  if (changed_.size() > size() + kSpareChanges) mark_rewritten();
}

void PendingIds::mark_rewritten() {
  changed_ = std::vector<int64_t>();
  is_rewritten_ = true;
}

}  // namespace flotilla

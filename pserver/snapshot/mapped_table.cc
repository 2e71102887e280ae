#include "flotilla/pserver/snapshot/mapped_table.h"

#include <algorithm>
#include <array>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

// In Shard::changed, a place is a page's number above a row's. The last page stands for no row.
constexpr uint32_t kRemovedPage = (UINT32_MAX >> PageIndex::kRowBits);
constexpr uint32_t kRemovedPlace = kRemovedPage << PageIndex::kRowBits;

}  // namespace

MappedTable::MappedTable(DataType dtype, int64_t width)
    : format_{dtype, width}, shards_(kShardCount, std::make_shared<Shard>()) {}

void MappedTable::begin_link(bool is_delta) {
  is_changed_.assign(kShardCount, false);
  is_whole_.assign(kShardCount, !is_delta);
}

void MappedTable::add(const Record& record, const std::shared_ptr<const MappedFile>& file) {
  const proto::ModelRecord::Rows& head = record.head.rows();
  check_shard_and_clock(head.shard(), head.clock());
  std::shared_ptr<Shard>& shard = shards_[head.shard()];
  if (!is_changed_[head.shard()]) {
    is_changed_[head.shard()] = true;
    if (head.replaces_rows()) is_whole_[head.shard()] = true;
    shard = is_whole_[head.shard()] ? std::make_shared<Shard>() : std::make_shared<Shard>(*shard);
  }
  const auto page_number = static_cast<uint32_t>(shard->pages.size());
  if (page_number == kRemovedPage) fail(ErrorCode::kBadData, "a shard has too many pages");
  shard->pages.push_back(page_of(record, file));
  if (is_whole_[head.shard()]) {
    shard->whole_pages = shard->pages.size();
    return;
  }
  if (const auto removed = PageLayout::of(record.head).value_or(PageLayout()).removed) {
    for (const int64_t id : record.tensors[*removed].values<int64_t>())
      shard->changed.put(id, kRemovedPlace);
  }
  uint32_t place = page_number << PageIndex::kRowBits;
  for (const int64_t id : record.tensors.front().values<int64_t>()) shard->changed.put(id, place++);
}

MappedTable::Page MappedTable::page_of(const Record& record,
                                       const std::shared_ptr<const MappedFile>& file) const {
  const RowFormat format = row_format_of(record);
  const std::span<const int64_t> ids = record.tensors.front().values<int64_t>();
  if (format.dtype != format_.dtype || format.width != format_.width ||
      ids.size() >= PageIndex::kRowMask)
    fail(ErrorCode::kBadData, "a page does not fit the table {}", quote(record.head.rows().name()));
  const auto mapped = [&](int tensor) {
    return file->bytes().subspan(record.offsets[tensor], bytes_of(record.tensors[tensor]).size());
  };
  const std::optional<int> index = PageLayout::of(record.head).value_or(PageLayout()).index;
  const Tensor made_slots = index ? Tensor() : PageIndex::make_slots(ids);
  const std::span<const std::byte> slots = index ? mapped(*index) : bytes_of(made_slots);
  if (slots.size() < sizeof(uint32_t) || slots.size() > UINT32_MAX)
    fail(ErrorCode::kBadData, "a page's index has {} bytes", slots.size());
  return {{mapped(0), slots}, mapped(1).data(), format.stored_bytes(), format, file, made_slots};
}

MappedTable::FoundRow MappedTable::changed_row(const Shard& shard, uint32_t place) {
  if (place == kRemovedPlace) return {};
  return {&shard.pages[place >> PageIndex::kRowBits], place & PageIndex::kRowMask};
}

MappedTable::FoundRow MappedTable::find(const Shard& shard, int64_t id, uint64_t hash) {
  if (const uint32_t place = shard.changed.find(id); place != IdIndex::kAbsent)
    return changed_row(shard, place);
  for (const Page& page : std::span(shard.pages).first(shard.whole_pages)) {
    if (const std::optional<uint32_t> row = page.index.find(id, hash)) return {&page, *row};
  }
  return {};
}

void MappedTable::prefetch_row(const Shard& shard, int64_t id, uint64_t hash) {
  const auto prefetch = [](const FoundRow& found) {
    if (found.page == nullptr) return;
    prefetch_line(found.page->row(found.row));
    prefetch_line(found.page->row(found.row + 1) - 1);
  };
  if (const uint32_t place = shard.changed.find(id); place != IdIndex::kAbsent)
    return prefetch(changed_row(shard, place));
  for (const Page& page : std::span(shard.pages).first(shard.whole_pages)) {
    if (const std::optional<uint32_t> row = page.index.likely_row(hash))
      return prefetch({&page, *row});
  }
}

// Each pass over a batch of ids prefetches what the next reads, so that their cache misses overlap.
void MappedTable::read(std::span<const int64_t> ids, std::byte* out) const {
  constexpr size_t kBatch = 64;
  std::array<int, kBatch> shard_numbers;
  std::array<uint64_t, kBatch> hashes;
  const size_t bytes = format_.plain_bytes();
  for (size_t first = 0; first < ids.size(); first += kBatch) {
    const auto batch = ids.subspan(first, std::min(kBatch, ids.size() - first));
    shards_of_ids(batch, shard_numbers.data());
    for (size_t i = 0; i < batch.size(); ++i) {
      const Shard& shard = *shards_[shard_numbers[i]];
      hashes[i] = PageIndex::hash_of(batch[i]);
      shard.changed.prefetch(batch[i]);
      for (size_t page = 0; page < shard.whole_pages; ++page)
        shard.pages[page].index.prefetch_slot(hashes[i]);
    }
    for (size_t i = 0; i < batch.size(); ++i)
      prefetch_row(*shards_[shard_numbers[i]], batch[i], hashes[i]);
    for (size_t i = 0; i < batch.size(); ++i, out += bytes) {
      const auto [page, row] = find(*shards_[shard_numbers[i]], batch[i], hashes[i]);
      if (page == nullptr) {
        std::memset(out, 0, bytes);
      } else {
        page->format.decode_row(page->row(row), out);
      }
    }
  }
}

bool MappedTable::contains(int64_t id) const {
  return find(*shards_[shard_of_id(id)], id, PageIndex::hash_of(id)).page != nullptr;
}

}  // namespace flotilla

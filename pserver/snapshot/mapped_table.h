#pragma once

#include <memory>
#include <vector>

#include "flotilla/pserver/snapshot/page_index.h"
#include "flotilla/pserver/snapshot/page_record.h"
#include "flotilla/runtime/os/mapped_file.h"

namespace flotilla {

// A table whose weights stay in the files of a model. It finds a row by the index of each of the
// shard's pages. Only the ids that deltas have changed have an index in memory.
//
// Add all records before any thread reads it. A copy may then take more without changing it.
class MappedTable final : public StoredRows {
 public:
  MappedTable(DataType dtype, int64_t width);

  // Call it before the records of each link of a chain.
  void begin_link(bool is_delta);

  // Takes a Rows record, whose tensors have been read from this file. Throws if it does not fit.
  void add(const Record& record, const std::shared_ptr<const MappedFile>& file);

  void read(std::span<const int64_t> ids, std::byte* out) const override;
  bool contains(int64_t id) const override;

 private:
  struct Page {
    const std::byte* row(uint32_t number) const { return rows + number * row_bytes; }

    PageIndex index;
    const std::byte* rows;
    size_t row_bytes;
    RowFormat format;
    std::shared_ptr<const MappedFile> file;
    Tensor made_slots;  // A file of format version 1 has no index, so one is made.
  };
  struct Shard {
    std::vector<Page> pages;
    size_t whole_pages = 0;  // How many of the first pages make up the shard as it once was.
    IdIndex changed;         // It gives the page and the row of each id that has changed since.
  };
  struct FoundRow {
    const Page* page = nullptr;  // It is null if the id has no row.
    uint32_t row = 0;
  };

  Page page_of(const Record& record, const std::shared_ptr<const MappedFile>& file) const;
  static FoundRow changed_row(const Shard& shard, uint32_t place);
  static FoundRow find(const Shard& shard, int64_t id, uint64_t hash);
  static void prefetch_row(const Shard& shard, int64_t id, uint64_t hash);

  RowFormat format_;
  std::vector<std::shared_ptr<Shard>> shards_;  // Copies of the table share them.
  // For each shard, whether the current link has changed it, and whether it has all its rows.
  std::vector<bool> is_changed_;
  std::vector<bool> is_whole_;
};

}  // namespace flotilla

// What the exporters share.
#pragma once

#include <deque>
#include <span>

#include "flotilla/runtime/os/file.h"
#include "flotilla/runtime/table/sparse_table.h"

namespace flotilla {

// Files that share a prefix. None replaces an earlier one until all are written.
class ExportFiles {
 public:
  explicit ExportFiles(std::filesystem::path prefix);

  // The ending may hold a variable's name. What does not belong in a file's name is written as %XX.
  const PendingFile& add(std::string_view ending);

  // In NumPy's format. The elements must follow.
  const PendingFile& add_array(std::string_view ending, DataType dtype, const Shape& shape);

  // Returns their paths.
  std::vector<std::string> commit() const;

 private:
  std::filesystem::path prefix_;
  std::deque<PendingFile> files_;
  std::vector<std::string> paths_;
};

// Adds the table's ids to a sorted list of distinct ones.
void merge_ids_of(const SparseTable& table, std::vector<int64_t>& ids);

// An id that the table lacks gets zeros.
void write_rows(const SparseTable& table, std::span<const int64_t> ids, const PendingFile& file);

}  // namespace flotilla

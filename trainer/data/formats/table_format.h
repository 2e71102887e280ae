// The formats parquet and arrow. Their rows are decoded by the Arrow module, and then travel as
// packed cells in place of text.
#pragma once

#include "flotilla/trainer/data/formats/format.h"
#include "flotilla/trainer/data/tables/table_library.h"

namespace flotilla {

// Reads one table. Its errors are kBadData, and name the file. Only one thread may use it.
class TableReader {
 public:
  // `bytes` must begin as a table does.
  TableReader(ByteSource& bytes, std::string name);

  const Extent& extent() const { return extent_; }
  const std::vector<TableColumn>& columns() const { return file_->columns(); }

  // Returns the number of rows in each row group.
  std::vector<int64_t> group_rows();

  // Makes the table end after this many rows, where a group must end. It is then decoded on the
  // calling thread alone, since other threads have the other groups. Call it before `start`.
  void limit_to(int64_t rows) { rows_left_ = rows; }

  // Begins to read the plan's columns at a group. Throws if the file lacks one that the folders do
  // not give either, or has one of a type that cannot be read.
  void start(size_t group, const ReadingPlan& plan, const std::vector<FolderCell>& folder_cells);

  // Returns the next row, which is valid until the next call, or nothing after the last.
  std::optional<std::string_view> next();

  // Passes over a row without packing it. Returns false after the last.
  bool skip();

  // Returns whether the next row needs more of the file to be read.
  bool is_between_batches() const { return position_ == batch_rows_; }

 private:
  template <typename Call>
  auto naming_the_file(Call call) const;

  std::string name_;
  Extent extent_;
  std::unique_ptr<TableFile> file_;
  int64_t batch_rows_ = 0;
  int64_t position_ = 0;
  std::optional<int64_t> rows_left_;  // Those of the limit that no batch has had yet.
};

}  // namespace flotilla

#pragma once

#include "flotilla/trainer/data/files/spool.h"
#include "flotilla/trainer/data/rows/row_index.h"

namespace flotilla {

// A temporary copy of some rows, from which they can be read in any order. A compressed file or a
// table can then be shuffled exactly as plain text is. Only one thread at a time may use it and its
// readers, and it must outlive them.
class SpooledRows {
 public:
  // Makes an empty copy, to which the rows of `runs` must be added. Their formats must be
  // the opener's, or ones that `keep` has returned.
  SpooledRows(std::shared_ptr<FileOpener> opener, std::vector<RowRun> runs);

  // Reads the rows of `runs`, which must be in rising order.
  static std::unique_ptr<SpooledRows> copy_of(const std::shared_ptr<FileOpener>& opener,
                                              const RowIndex& index, std::vector<RowRun> runs);

  const std::vector<RowRun>& runs() const { return runs_; }

  // Keeps a format that is not the opener's, for rows that will be added.
  Format* keep(std::unique_ptr<Format> format) {
    return formats_.emplace_back(std::move(format)).get();
  }

  // Rows may come in any order, but each that does not follow the last one costs some memory.
  void add(int64_t number, const RawRow& row);

  bool has_all_rows() const { return missing_rows_ == 0; }

  // Makes the rows readable. Throws if too few or too many were added.
  void finish();

  // Returns a reader of some of the rows. Each run must lie within one that was copied.
  std::unique_ptr<RawRows> read(std::vector<RowRun> runs) const;

 private:
  class Reader;
  struct Mark {
    int64_t row;
    uint64_t offset;
  };

  std::shared_ptr<FileOpener> opener_;
  std::vector<std::unique_ptr<Format>> formats_;
  std::vector<RowRun> runs_;
  int64_t missing_rows_ = 0;
  int64_t mark_spacing_;
  int64_t next_number_ = -1;  // The number that would follow the last row's.
  Spool spool_;
  Extent bytes_;
  std::vector<Mark> marks_;  // Where some rows lie, among them each that follows no other.
};

}  // namespace flotilla

#pragma once

#include "flotilla/trainer/data/files/spool.h"
#include "flotilla/trainer/data/rows/row_index.h"

namespace flotilla {

// A temporary copy of some rows, from which they can be read in any order. A compressed file or a
// table can then be shuffled exactly as plain text is. Only one thread at a time may use it and its
// readers, and it must outlive them.
class SpooledRows {
 public:
  // Reads the rows of `runs`, which must be in rising order.
  SpooledRows(std::shared_ptr<FileOpener> opener, const RowIndex& index, std::vector<RowRun> runs);

  // Returns a reader of some of those rows. Each run must lie within one that was copied.
  std::unique_ptr<RawRows> read(std::vector<RowRun> runs) const;

 private:
  class Reader;
  struct Mark {
    int64_t row;
    uint64_t offset;
  };

  std::shared_ptr<FileOpener> opener_;  // It owns the rows' formats.
  Extent bytes_;
  std::vector<Mark> marks_;  // Where some rows lie, among them the first of each run.
};

}  // namespace flotilla

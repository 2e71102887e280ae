// The private parts of Dataset, which QueueDataset and InMemoryDataset share.
#pragma once

#include "flotilla/runtime/base/random.h"
#include "flotilla/trainer/data/dataset.h"
#include "flotilla/trainer/data/rows/shuffled_rows.h"

namespace flotilla {

// Gives the parsed rows of one pass. Only `interrupt` may be called while another thread uses it.
class Dataset::Rows {
 public:
  virtual ~Rows() = default;

  // Overwrites `row` with the next row. Returns false after the last row.
  virtual bool next(Row& row) = 0;

  // Returns the bad rows and the labels so far. The caller fills in PassSummary::rows.
  virtual PassSummary summary() const = 0;

  // Makes a call of `next` that is waiting for data throw.
  virtual void interrupt() {}
};

struct Dataset::State {
  // Starts to read this trainer's rows from the files. A buffer of 0 keeps their order.
  std::unique_ptr<Rows> read_files(int64_t shuffle_buffer);

  Random random_for_epoch() const;

  DatasetOptions options;
  ReadingPlan plan;
  bool is_shared = false;  // Whether other trainers read other runs of the same files.
  Share share = {};
  std::optional<RowIndex> index = {};  // Made when it is first needed.
  int64_t epoch = 0;
  int64_t rows_used = 0;     // How many of this epoch's rows have been handed out.
  int64_t rows_to_skip = 0;  // How many rows the next pass leaves out, after a seek.
  bool has_logged_bad_rows = false;
};

}  // namespace flotilla

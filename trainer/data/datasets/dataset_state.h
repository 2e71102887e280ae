// What the kinds of dataset have in common.
#pragma once

#include "flotilla/runtime/base/random.h"
#include "flotilla/trainer/data/dataset.h"
#include "flotilla/trainer/data/rows/shuffled_rows.h"

namespace flotilla {

// The rows of one pass.
class Dataset::Rows {
 public:
  virtual ~Rows() = default;

  // Returns false after the last.
  virtual bool next(Row& row) = 0;

  // All but its number of rows.
  virtual PassSummary summary() const = 0;

  // Any thread may call it, to end a `next` that is waiting.
  virtual void interrupt() {}
};

struct Dataset::State {
  // This trainer's rows, from the files.
  std::unique_ptr<Rows> read_files(int64_t shuffle_buffer);

  Random random_for_epoch() const;

  DatasetOptions options;
  ReadingPlan plan;
  bool is_shared = false;
  Share share = {};
  std::optional<RowIndex> index = {};
  int64_t epoch = 0;
  int64_t rows_used = 0;
  int64_t rows_to_skip = 0;
  bool has_logged_bad_rows = false;
};

}  // namespace flotilla

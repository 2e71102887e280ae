// The private parts of Dataset, which QueueDataset and InMemoryDataset share.
#pragma once

#include "flotilla/runtime/base/random.h"
#include "flotilla/trainer/data/dataset.h"
#include "flotilla/trainer/data/datasets/batch_queue.h"
#include "flotilla/trainer/data/datasets/remaining_rows.h"
#include "flotilla/trainer/data/rows/row_parser.h"
#include "flotilla/trainer/data/rows/shuffled_rows.h"
#include "flotilla/trainer/data/rows/spooled_rows.h"

namespace flotilla {

// Gives the parsed rows of one pass.
class Dataset::Rows {
 public:
  virtual ~Rows() = default;

  // Overwrites `row` with the next row. Returns false after the last row.
  virtual bool next(Row& row) = 0;

  // Passes over the first `count` rows, and returns how many of them there were. Call it at most
  // once, and before `next`.
  virtual int64_t skip(int64_t count) {
    int64_t skipped = 0;
    for (Row row; skipped < count && next(row);) ++skipped;
    return skipped;
  }

  // Pushes all the remaining batches, which this many threads parse. Returns false, and does
  // nothing, if the rows cannot be shared out.
  virtual bool push_rest_in_parallel(int /*threads*/, BatchQueue& /*queue*/) { return false; }

  // Returns the bad rows and the labels so far. The caller fills in PassSummary::rows.
  virtual PassSummary summary() const = 0;
};

struct Dataset::State {
  // Starts to read one trainer's rows from the files. A buffer of 0 keeps their order.
  std::unique_ptr<Rows> read_files(Share part, int64_t shuffle_buffer,
                                   const std::stop_token& stop = {});

  // Starts to read the held-out rows of this trainer's share. Another thread may go on with
  // that beside a pass, unless they come from `spool` or `received`.
  std::unique_ptr<Rows> read_held_out(const std::stop_token& stop);

  // Parses either the rows that are held out, or the others.
  std::unique_ptr<Rows> parse(std::unique_ptr<RawRows> texts, bool held_out = false);

  // Fetches this trainer's share from the trainers that have run the pipe command, if there is one.
  void receive_piped_share(bool is_striped, TrainerGroup& trainers);

  // Returns a copy of the rows that a trainer shuffles, if it has received them, or if the files
  // cannot be read from the middle and the rows do not fit in the buffer. The last copy is kept for
  // the next pass.
  const SpooledRows* spool_of(const std::vector<RowRun>& runs, bool fits_in_buffer,
                              const std::stop_token& stop);

  const RowIndex& indexed(const std::stop_token& stop = {});

  // Starts to read the ranges of `remaining`.
  std::unique_ptr<Rows> read_remaining(const std::stop_token& stop);

  Random random_for_epoch() const;

  DatasetOptions options;
  ReadingPlan plan;
  bool is_shared = false;  // Whether other trainers read other runs of the same files.
  Share share = {};
  std::optional<RowIndex> index = {};  // Made when it is first needed.
  double holdout = 0;                  // The share of the rows that passes leave out.
  int64_t epoch = 0;
  int64_t rows_used = 0;    // How many of this epoch's rows have been handed out.
  bool has_sought = false;  // Whether the next pass goes on from those rows, after a seek.
  bool has_logged_bad_rows = false;
  bool can_read_any_share = false;
  // It is set for the rest of an epoch in which the number of trainers changed.
  std::unique_ptr<RemainingRows> remaining = {};
  bool has_early_order = false;  // See Position.
  std::unique_ptr<SpooledRows> spool = {};
  std::unique_ptr<SpooledRows> received = {};
  BatchQueue* batches_ahead = nullptr;  // It is set during a pass.
  // These hold the prepared programs of the last pass of each kind.
  std::shared_ptr<PassRunner> training = {};
  std::shared_ptr<PassRunner> inference = {};
};

}  // namespace flotilla

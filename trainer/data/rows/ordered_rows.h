#pragma once

#include "flotilla/trainer/data/rows/row_numbers.h"

namespace flotilla {

// Gives the rows of some runs in their order. It skips rows without reading them.
class OrderedRows : public RawRows {
 public:
  OrderedRows(std::vector<RowRun> runs, OpenRuns open_runs)
      : unread_(std::move(runs)), open_runs_(std::move(open_runs)) {}

  std::optional<RawRow> next() override {
    if (!rows_) rows_ = open_runs_(unread_.rest());
    return rows_->next();
  }

  int64_t skip(int64_t count, const Holdout& holdout) override {
    return holdout.skip(count, [this] { return unread_.next(); });
  }

 private:
  RowNumbers unread_;
  OpenRuns open_runs_;
  std::unique_ptr<RawRows> rows_;
};

}  // namespace flotilla

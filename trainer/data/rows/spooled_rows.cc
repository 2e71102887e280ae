#include "flotilla/trainer/data/rows/spooled_rows.h"

#include <algorithm>
#include <cstring>

namespace flotilla {
namespace {

// It stands before each row's text. The spool has no name and ends with this process, so it may
// hold a pointer.
struct SpooledHead {
  Format* format;
  int64_t line;
  uint64_t size;
};

}  // namespace

class SpooledRows::Reader : public RawRows {
 public:
  Reader(const SpooledRows& spool, std::vector<RowRun> runs)
      : marks_(spool.marks_), runs_(std::move(runs)), bytes_(spool.bytes_) {}

  std::optional<RawRow> next() override {
    while (row_ == run_end_) {
      if (next_run_ == runs_.size()) return std::nullopt;
      begin_run(runs_[next_run_++]);
    }
    return take_row();
  }

 private:
  // The reader goes on from where it is if that is nearer than the mark.
  void begin_run(RowRun run) {
    const size_t mark =
        std::ranges::upper_bound(marks_, run.first, {}, &Mark::row) - marks_.begin() - 1;
    if (row_ <= marks_.at(mark).row || row_ > run.first) {
      next_mark_ = mark;
      row_ = marks_[mark].row;
    }
    run_end_ = run.end;
    while (row_ < run.first) take_row();
  }

  RawRow take_row() {
    if (next_mark_ < marks_.size() && marks_[next_mark_].row == row_)
      bytes_.seek(marks_[next_mark_++].offset);
    ++row_;
    SpooledHead head{};
    std::memcpy(&head, bytes_.take(sizeof head).data(), sizeof head);
    return {bytes_.take(head.size), head.format, head.line, row_ - 1};
  }

  const std::vector<Mark>& marks_;
  std::vector<RowRun> runs_;
  size_t next_run_ = 0;
  size_t next_mark_ = 0;
  int64_t row_ = 0;  // The number of the row that comes next.
  int64_t run_end_ = 0;
  ExtentReader bytes_;
};

SpooledRows::SpooledRows(std::shared_ptr<FileOpener> opener, std::vector<RowRun> runs)
    : opener_(std::move(opener)), runs_(std::move(runs)) {
  constexpr int64_t kMostMarks = 1 << 16;
  constexpr int64_t kLeastSpacing = 16;
  for (const auto [first, end] : runs_) missing_rows_ += end - first;
  mark_spacing_ = std::max(kLeastSpacing, missing_rows_ / kMostMarks);
}

std::unique_ptr<SpooledRows> SpooledRows::copy_of(const std::shared_ptr<FileOpener>& opener,
                                                  const RowIndex& index, std::vector<RowRun> runs) {
  auto copy = std::make_unique<SpooledRows>(opener, std::move(runs));
  FileRows rows(opener, index.spans(copy->runs()));
  for (const auto [first, end] : copy->runs()) {
    for (int64_t number = first; number < end; ++number) copy->add(number, rows.expect_next());
  }
  rows.next();  // It checks that the last file has no more rows than were counted.
  copy->finish();
  return copy;
}

void SpooledRows::add(int64_t number, const RawRow& row) {
  if (number != next_number_ || number - marks_.back().row == mark_spacing_)
    marks_.push_back({number, spool_.size()});
  next_number_ = number + 1;
  --missing_rows_;
  spool_.append(bytes_of_value(SpooledHead{row.format, row.line, row.text.size()}));
  spool_.append(row.text);
}

void SpooledRows::finish() {
  if (!has_all_rows()) fail(ErrorCode::kBadData, "the trainers did not count the same rows");
  std::ranges::sort(marks_, {}, &Mark::row);
  bytes_ = spool_.from(0);
}

std::unique_ptr<RawRows> SpooledRows::read(std::vector<RowRun> runs) const {
  return std::make_unique<Reader>(*this, std::move(runs));
}

}  // namespace flotilla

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
      : spool_(spool), runs_(std::move(runs)), bytes_(spool.bytes_) {}

  std::optional<RawRow> next() override {
    while (left_ == 0) {
      if (next_run_ == runs_.size()) return std::nullopt;
      const RowRun run = runs_[next_run_++];
      const Mark mark = *(std::ranges::upper_bound(spool_.marks_, run.first, {}, &Mark::row) - 1);
      bytes_.seek(mark.offset);
      for (int64_t row = mark.row; row < run.first; ++row) take_row();
      left_ = run.end - run.first;
    }
    --left_;
    return take_row();
  }

 private:
  RawRow take_row() {
    SpooledHead head{};
    std::memcpy(&head, bytes_.take(sizeof head).data(), sizeof head);
    return {bytes_.take(head.size), head.format, head.line};
  }

  const SpooledRows& spool_;
  std::vector<RowRun> runs_;
  size_t next_run_ = 0;
  int64_t left_ = 0;  // The rows of the current run that are still to come.
  ExtentReader bytes_;
};

SpooledRows::SpooledRows(std::shared_ptr<FileOpener> opener, const RowIndex& index,
                         std::vector<RowRun> runs)
    : opener_(std::move(opener)) {
  constexpr int64_t kMostMarks = 1 << 16;
  constexpr int64_t kLeastSpacing = 16;
  int64_t total = 0;
  for (const auto [first, end] : runs) total += end - first;
  const int64_t spacing = std::max(kLeastSpacing, total / kMostMarks);
  FileRows rows(opener_, index.spans(runs));
  Spool spool;
  for (const auto [first, end] : runs) {
    for (int64_t number = first; number < end; ++number) {
      if ((number - first) % spacing == 0) marks_.push_back({number, spool.size()});
      const std::optional<RawRow> row = rows.next();
      if (!row) fail(ErrorCode::kInternal, "the files have fewer rows than their index");
      spool.append(bytes_of_value(SpooledHead{row->format, row->line, row->text.size()}));
      spool.append(row->text);
    }
  }
  rows.next();  // It checks that the last file has no more rows than were counted.
  bytes_ = spool.from(0);
}

std::unique_ptr<RawRows> SpooledRows::read(std::vector<RowRun> runs) const {
  return std::make_unique<Reader>(*this, std::move(runs));
}

}  // namespace flotilla

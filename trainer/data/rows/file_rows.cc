#include "flotilla/trainer/data/rows/file_rows.h"

namespace flotilla {

int64_t RawRows::skip(int64_t count, const Holdout& holdout) {
  return holdout.skip(count, [this] {
    const std::optional<RawRow> row = next();
    return row ? std::optional(row->number) : std::nullopt;
  });
}

FileRows::FileRows(const DataFiles& files, const ReadingPlan& plan)
    : opener_(std::make_shared<FileOpener>(files, plan)) {
  for (size_t file = 0; file < files.paths.size(); ++file) spans_.push_back({file});
}

std::optional<RawRow> FileRows::next() {
  for (; current_ < spans_.size(); ++current_, is_in_span_ = false) {
    opener_->check_stop();
    const RowSpan& span = spans_[current_];
    if (!std::exchange(is_in_span_, true)) move_to(span);
    if (span.count && cursor_row_ == span.first + *span.count) {
      if (span.ends_file && cursor_->skip()) fail_other_rows();
    } else if (const std::optional<RowText> row = cursor_->next()) {
      return RawRow{row->text, &opener_->format(span.file), row->line,
                    span.rows_before_file + cursor_row_++};
    } else if (span.count) {
      fail_other_rows();
    }
  }
  cursor_.reset();
  return std::nullopt;
}

RawRow FileRows::expect_next() {
  if (const std::optional<RawRow> row = next()) return *row;
  fail(ErrorCode::kInternal, "the files have fewer rows than their index");
}

// The cursor goes on from where it is if that is nearer, which matters for a compressed file.
void FileRows::move_to(const RowSpan& span) {
  if (!cursor_ || cursor_file_ != span.file || cursor_row_ < span.start.row ||
      cursor_row_ > span.first) {
    cursor_.reset();
    cursor_ = opener_->open(span.file, span.start);
    cursor_file_ = span.file;
    cursor_row_ = span.start.row;
  }
  for (; cursor_row_ < span.first; ++cursor_row_) {
    opener_->check_stop();
    if (!cursor_->skip()) fail_other_rows();
  }
}

void FileRows::fail_other_rows() const {
  fail(ErrorCode::kBadData,
       "{} changed while it was being read, or its pipe command gives other rows each time",
       quote(opener_->format(cursor_file_).file_name()));
}

}  // namespace flotilla

#include "flotilla/trainer/data/rows/text_rows.h"

namespace flotilla {

FileOpener::FileOpener(DataFiles files, const ReadingPlan& plan, std::stop_token stop)
    : files_(std::move(files)), plan_(plan), stop_(std::move(stop)), formats_(files_.paths.size()) {
  for (const std::string& path : files_.paths) names_.push_back(display_name(path));
}

LineReader FileOpener::open(size_t file, TextPosition start) {
  const auto open_at = [&](TextPosition position) {
    return LineReader(
        std::make_unique<ByteStream>(files_.paths[file], files_, position.offset, stop_), position);
  };
  // The header must be read once before any row, even if this reader starts further on.
  if (start.offset == 0 || !formats_[file]) {
    LineReader lines = open_at({});
    std::unique_ptr<Format> format = format_named(plan_.schema.format()).make(plan_);
    format->read_head(lines);
    if (!formats_[file]) formats_[file] = std::move(format);
    if (start.offset == 0) return lines;
  }
  return open_at(start);
}

void FileOpener::check_stop() const {
  if (stop_.stop_requested()) fail(ErrorCode::kCancelled, "reading was stopped");
}

TextRows::TextRows(const DataFiles& files, const ReadingPlan& plan)
    : opener_(std::make_shared<FileOpener>(files, plan)) {
  for (size_t file = 0; file < files.paths.size(); ++file) spans_.push_back({file});
}

std::optional<TextRow> TextRows::next() {
  while (current_ < spans_.size()) {
    opener_->check_stop();
    RowSpan& span = spans_[current_];
    if (!lines_) lines_ = opener_->open(span.file, span.start);
    Format& format = opener_->format(span.file);
    const bool is_done = span.count == 0;
    const std::optional<RowText> row =
        is_done && !span.ends_file ? std::nullopt : format.next_row(*lines_);
    const bool has_extra_row = is_done && row;
    const bool has_too_few_rows = span.count && !is_done && !row;
    if (has_extra_row || has_too_few_rows) {
      fail(ErrorCode::kBadData,
           "{} changed while it was being read, or its pipe command gives other rows each time",
           quote(lines_->name()));
    }
    if (!row) {
      ++current_;
      lines_.reset();
    } else if (span.skip > 0) {
      --span.skip;
    } else {
      if (span.count) --*span.count;
      return TextRow{row->text, &format, opener_->name(span.file), row->line};
    }
  }
  return std::nullopt;
}

}  // namespace flotilla

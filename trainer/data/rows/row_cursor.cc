#include "flotilla/trainer/data/rows/row_cursor.h"

#include <cstring>

#include "flotilla/runtime/base/cancellation.h"

namespace flotilla {
namespace {

// Removes the first integer from a trainer's message, in which none may be negative.
int64_t take_count(std::span<const int64_t>& message) {
  if (message.empty() || message.front() < 0)
    fail(ErrorCode::kBadData, "the trainers did not count the same files");
  return std::exchange(message, message.subspan(1)).front();
}

// Counts a file's rows, and notes where some of them start.
class IndexBuilder {
 public:
  IndexBuilder(bool is_seekable, SeekSpacing spacing)
      : index_{.is_seekable = is_seekable},
        spacing_(spacing),
        next_offset_(is_seekable ? spacing.least_bytes : UINT64_MAX) {}

  const FileIndex& index() const { return index_; }

  // The file's size may not be known, so the points are thinned out whenever there are too many.
  void add_row(TextPosition end) {
    ++index_.rows;
    if (end.offset < next_offset_) return;
    std::vector<SeekPoint>& points = index_.seek_points;
    points.push_back({index_.rows, end});
    if (points.size() == spacing_.most_points) {
      for (size_t i = 0; i < points.size() / 2; ++i) points[i] = points[2 * i + 1];
      points.resize(points.size() / 2);
      spacing_.least_bytes *= 2;
    }
    next_offset_ = end.offset + spacing_.least_bytes;
  }

 private:
  FileIndex index_;
  SeekSpacing spacing_;
  uint64_t next_offset_;
};

class TextCursor : public RowCursor {
 public:
  TextCursor(LineReader lines, Format& format, IndexBuilder index)
      : lines_(std::move(lines)), format_(format), index_(std::move(index)) {}

  std::optional<RowText> next() override {
    std::optional<RowText> row = format_.next_row(lines_);
    if (row) index_.add_row(lines_.position());
    return row;
  }

  FileIndex finish() override {
    while (next()) {
    }
    return index_.index();
  }

 private:
  LineReader lines_;
  Format& format_;
  IndexBuilder index_;
};

class TableCursor : public RowCursor {
 public:
  TableCursor(TableReader table, int64_t rows_before, std::shared_ptr<FileListing> listing)
      : table_(std::move(table)), rows_(rows_before), listing_(std::move(listing)) {}

  std::optional<RowText> next() override {
    const std::optional<std::string_view> row = checked([&] { return table_.next(); });
    if (!row) return std::nullopt;
    return RowText{*row, ++rows_};
  }

  bool skip() override {
    ++rows_;
    return checked([&] { return table_.skip(); });
  }

  FileIndex finish() override {
    FileIndex index;
    uint64_t group = 0;
    for (const int64_t rows : table_.group_rows()) {
      if (index.rows != 0) index.seek_points.push_back({index.rows, {group, index.rows}});
      index.rows += rows;
      ++group;
    }
    return index;
  }

 private:
  // The checks come after each batch is read, so that they cover its bytes.
  template <typename Read>
  std::invoke_result_t<Read> checked(Read read) {
    const bool reads_file = table_.is_between_batches();
    const auto result = read();
    if (reads_file && cancellation_) cancellation_->check();
    if (reads_file && listing_) listing_->versions().expect_unchanged(*table_.extent().file);
    return result;
  }

  TableReader table_;
  int64_t rows_;
  std::shared_ptr<FileListing> listing_;
  std::shared_ptr<const Cancellation> cancellation_ = Cancellation::of_this_thread();
};

// In a copy of a table, each row has its size in front of it.
using CopiedRowSize = uint32_t;

CopiedRowSize size_in(std::string_view bytes) {
  CopiedRowSize size = 0;
  std::memcpy(&size, bytes.data(), sizeof size);
  return size;
}

class CopyingCursor : public RowCursor {
 public:
  CopyingCursor(std::unique_ptr<RowCursor> table, Spool& copy, SeekSpacing spacing)
      : table_(std::move(table)), copy_(copy), index_(/*is_seekable=*/true, spacing) {}

  std::optional<RowText> next() override {
    const std::optional<RowText> row = table_->next();
    if (!row) return std::nullopt;
    copy_.append(bytes_of_value(static_cast<CopiedRowSize>(row->text.size())));
    copy_.append(row->text);
    offset_ += sizeof(CopiedRowSize) + row->text.size();
    index_.add_row({offset_, row->line});
    return row;
  }

  FileIndex finish() override {
    while (next()) {
    }
    return index_.index();
  }

 private:
  std::unique_ptr<RowCursor> table_;
  Spool& copy_;
  IndexBuilder index_;
  uint64_t offset_ = 0;
};

class CopyCursor : public RowCursor {
 public:
  CopyCursor(std::shared_ptr<const FileReading> reading, const SeekPoint& start)
      : reading_(std::move(reading)), later_(reading_->decoded), rows_(start.row) {
    uint64_t offset = start.position.offset;
    for (; later_.size() > 1 && offset >= later_.front().size; later_ = later_.subspan(1))
      offset -= later_.front().size;
    begin_next_extent();
    copy_.seek(offset);
  }

  std::optional<RowText> next() override {
    while (copy_.is_at_end()) {
      if (later_.empty()) return std::nullopt;
      begin_next_extent();
    }
    return RowText{copy_.take(size_in(copy_.take(sizeof(CopiedRowSize)))), ++rows_};
  }

  // The copy's own index is known already, so this one need only count.
  FileIndex finish() override {
    while (next()) {
    }
    return {rows_};
  }

 private:
  void begin_next_extent() {
    copy_ = ExtentReader(later_.front());
    later_ = later_.subspan(1);
  }

  std::shared_ptr<const FileReading> reading_;
  std::span<const Extent> later_;  // The extents after the one that is being read.
  ExtentReader copy_{Extent()};
  int64_t rows_;
};

}  // namespace

std::unique_ptr<RowCursor> make_text_cursor(LineReader lines, Format& format, bool is_seekable,
                                            SeekSpacing spacing) {
  return std::make_unique<TextCursor>(std::move(lines), format, IndexBuilder(is_seekable, spacing));
}

std::unique_ptr<RowCursor> make_table_cursor(TableReader table, int64_t rows_before,
                                             std::shared_ptr<FileListing> listing) {
  return std::make_unique<TableCursor>(std::move(table), rows_before, std::move(listing));
}

std::unique_ptr<RowCursor> make_copying_cursor(std::unique_ptr<RowCursor> table, Spool& copy,
                                               SeekSpacing spacing) {
  return std::make_unique<CopyingCursor>(std::move(table), copy, spacing);
}

std::unique_ptr<RowCursor> make_copy_cursor(std::shared_ptr<const FileReading> reading,
                                            const SeekPoint& start) {
  return std::make_unique<CopyCursor>(std::move(reading), start);
}

void FileIndex::append_to(std::vector<int64_t>& message) const {
  message.insert(message.end(), {rows, is_seekable ? 1 : 0, std::ssize(seek_points)});
  for (const auto& [row, position] : seek_points)
    message.insert(message.end(),
                   {row, static_cast<int64_t>(position.offset), position.lines_before});
}

FileIndex FileIndex::take_from(std::span<const int64_t>& message) {
  FileIndex index;
  index.rows = take_count(message);
  index.is_seekable = take_count(message) != 0;
  for (int64_t left = take_count(message); left > 0; --left) {
    SeekPoint& point = index.seek_points.emplace_back();
    point.row = take_count(message);
    point.position.offset = take_count(message);
    point.position.lines_before = take_count(message);
  }
  return index;
}

}  // namespace flotilla

#include "flotilla/trainer/data/rows/file_opener.h"

#include "flotilla/runtime/base/cancellation.h"
#include "flotilla/trainer/data/bytes/byte_stream.h"
#include "flotilla/trainer/data/files/file_listing.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/files/partitions.h"
#include "flotilla/trainer/data/formats/file_format.h"
#include "flotilla/trainer/data/formats/table_format.h"

namespace flotilla {
namespace {

// Removes the first integer from a trainer's message, in which none may be negative.
int64_t take_count(std::span<const int64_t>& message) {
  if (message.empty() || message.front() < 0)
    fail(ErrorCode::kBadData, "the trainers did not count the same files");
  return std::exchange(message, message.subspan(1)).front();
}

class TextCursor : public RowCursor {
 public:
  TextCursor(LineReader lines, Format& format, uint64_t spacing, size_t most_seek_points)
      : lines_(std::move(lines)),
        format_(format),
        index_{.is_seekable = lines_.is_seekable()},
        spacing_(spacing),
        most_seek_points_(most_seek_points),
        next_offset_(index_.is_seekable ? lines_.position().offset + spacing : UINT64_MAX) {}

  std::optional<RowText> next() override {
    std::optional<RowText> row = format_.next_row(lines_);
    if (!row) return row;
    ++index_.rows;
    if (lines_.position().offset >= next_offset_) add_seek_point();
    return row;
  }

  FileIndex finish() override {
    while (next()) {
    }
    return index_;
  }

 private:
  // The file's size may not be known, so the points are thinned out whenever there are too many.
  void add_seek_point() {
    std::vector<SeekPoint>& points = index_.seek_points;
    points.push_back({index_.rows, lines_.position()});
    if (points.size() == most_seek_points_) {
      for (size_t i = 0; i < points.size() / 2; ++i) points[i] = points[2 * i + 1];
      points.resize(points.size() / 2);
      spacing_ *= 2;
    }
    next_offset_ = lines_.position().offset + spacing_;
  }

  LineReader lines_;
  Format& format_;
  FileIndex index_;
  uint64_t spacing_;
  size_t most_seek_points_;
  uint64_t next_offset_;
};

class TableCursor : public RowCursor {
 public:
  // If `listing` is not null, the table is a listed file, whose version is checked.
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

}  // namespace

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

FileOpener::FileOpener(DataFiles files, const ReadingPlan& plan, std::stop_token stop,
                       uint64_t seek_spacing)
    : files_(std::move(files)),
      plan_(plan),
      columns_(plan.schema),
      stop_(std::move(stop)),
      seek_spacing_(seek_spacing),
      formats_(files_.paths.size()),
      is_text_(files_.paths.size()) {}

std::unique_ptr<RowCursor> FileOpener::open(size_t file, const SeekPoint& start) {
  constexpr size_t kSeekPointsOfAllFiles = 1 << 16;
  const std::string& path = files_.paths[file];
  const auto text_cursor = [&](LineReader lines) {
    const size_t most = 2 * std::max<size_t>(kSeekPointsOfAllFiles / 2 / formats_.size(), 16);
    return std::make_unique<TextCursor>(std::move(lines), format(file), seek_spacing_, most);
  };
  // The header must be read once before any row, even if this cursor starts further on.
  if (start.row == 0 || !is_text_[file]) {
    std::unique_ptr<ByteSource> bytes =
        streams_ ? stream_bytes(path, files_, stop_) : open_bytes(path, files_, 0, stop_);
    const std::string name =
        format_of_file(path, *bytes, files_, plan_.schema.format(), plan_.insists_on_format);
    std::unique_ptr<Format> opened = make_format(file, name);
    if (is_table_format(name)) {
      TableReader table(*bytes, opened->file_name());
      table.start(start.position.offset, plan_, opened->folder_cells());
      if (!formats_[file]) formats_[file] = std::move(opened);
      const bool is_own_file = table.extent().file->path() == path;
      return std::make_unique<TableCursor>(std::move(table), start.row,
                                           is_own_file ? files_.listing : nullptr);
    }
    LineReader lines(std::move(bytes), opened->file_name());
    opened->read_head(lines);
    if (!formats_[file]) formats_[file] = std::move(opened);
    is_text_[file] = true;
    if (start.row == 0) return text_cursor(std::move(lines));
  }
  return text_cursor({open_bytes(path, files_, start.position.offset, stop_),
                      format(file).file_name(), start.position});
}

void FileOpener::check_stop() const {
  if (stop_.stop_requested()) fail(ErrorCode::kCancelled, "reading was stopped");
}

std::unique_ptr<Format> FileOpener::make_format(size_t file, const std::string& format_name) const {
  const FormatKind kind = format_named(format_name);
  std::vector<FolderCell> cells;
  for (PartitionValue& value : partition_values(files_.paths[file])) {
    const int column = columns_.find(value.column);
    if (kind.has_free_columns && column != ColumnsByName::kNone)
      cells.push_back({column, std::move(value.text)});
  }
  std::unique_ptr<Format> made = kind.make(plan_);
  made->set_file(display_name(files_.paths[file]), std::move(cells));
  return made;
}

}  // namespace flotilla

#include "flotilla/trainer/data/rows/file_opener.h"

#include <fcntl.h>

#include "flotilla/runtime/base/hash.h"
#include "flotilla/trainer/data/bytes/byte_stream.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/files/partitions.h"
#include "flotilla/trainer/data/formats/file_format.h"

namespace flotilla {
namespace {

// Passes bytes on, and appends them to a spool or a string.
template <typename Copy>
class CopyingSource : public ByteSource {
 public:
  CopyingSource(std::unique_ptr<ByteSource> source, Copy& copy)
      : source_(std::move(source)), copy_(copy) {}

 private:
  size_t read_more(std::span<char> buffer) override {
    const size_t count = source_->read(buffer);
    copy_.append(std::string_view(buffer.data(), count));
    return count;
  }

  std::unique_ptr<ByteSource> source_;
  Copy& copy_;
};

uint64_t hash_of_needed_columns(const ReadingPlan& plan) {
  uint64_t hash = 0;
  for (int c = 0; c < plan.schema.columns_size(); ++c)
    hash = hash_text(plan.needs(c) ? plan.schema.columns(c).name() : "", hash);
  return hash;
}

SeekSpacing seek_spacing_for(size_t files, uint64_t least_bytes) {
  constexpr size_t kPointsOfAllFiles = 1 << 16;
  return {least_bytes,
          2 * std::max<size_t>(kPointsOfAllFiles / 2 / std::max<size_t>(files, 1), 16)};
}

}  // namespace

FileOpener::FileOpener(DataFiles files, const ReadingPlan& plan, std::stop_token stop,
                       uint64_t seek_spacing)
    : files_(std::move(files)),
      plan_(plan),
      columns_(plan.schema),
      stop_(std::move(stop)),
      spacing_(seek_spacing_for(files_.paths.size(), seek_spacing)),
      columns_hash_(hash_of_needed_columns(plan)),
      readings_(files_.paths.size()),
      formats_(files_.paths.size()),
      is_text_(files_.paths.size()) {
  for (size_t file = 0; files_.listing && file < files_.paths.size(); ++file) {
    for (const auto& reading : files_.listing->readings_of(files_.paths[file])) {
      if (reading->columns_hash == columns_hash_) readings_[file] = reading;
    }
  }
}

std::unique_ptr<RowCursor> FileOpener::open(size_t file, const SeekPoint& start) {
  const std::string& path = files_.paths[file];
  copy_start_.reset();
  if (const auto& reading = readings_[file]; has_decoded_copy(file)) {
    // The copy would hide a change that the user means the job to see.
    if (files_.pipe_command.empty() && !has_no_file(path))
      files_.listing->versions().expect_unchanged(File(path, O_RDONLY));
    if (reading->is_table && !formats_[file]) formats_[file] = make_format(file, "arrow");
    if (reading->is_table) return make_copy_cursor(reading, start);
  }
  // The header must be read once before any row, even if this cursor starts further on.
  if (start.row == 0 || !is_text_[file]) {
    std::unique_ptr<ByteSource> bytes = open_source(file, 0);
    const std::string name =
        format_of_file(path, *bytes, files_, plan_.schema.format(), plan_.insists_on_format);
    std::unique_ptr<Format> opened = make_format(file, name);
    if (is_table_format(name)) {
      if (!formats_[file]) formats_[file] = std::move(opened);
      return open_table(file, *bytes, start, std::nullopt, spacing_);
    }
    const bool is_seekable = keeps_copies_ || bytes->extent();
    if (keeps_copies_ && !bytes->extent()) {
      copy_start_ = copies_.size();
      bytes = std::make_unique<CopyingSource<Spool>>(std::move(bytes), copies_);
    }
    LineReader lines(std::move(bytes), opened->file_name());
    opened->read_head(lines);
    if (!formats_[file]) formats_[file] = std::move(opened);
    is_text_[file] = true;
    if (start.row == 0)
      return make_text_cursor(std::move(lines), format(file), is_seekable, spacing_);
  }
  LineReader lines(open_source(file, start.position.offset), format(file).file_name(),
                   start.position);
  return make_text_cursor(std::move(lines), format(file), /*is_seekable=*/false, spacing_);
}

std::vector<int64_t> FileOpener::finish(size_t file, RowCursor& cursor) {
  if (readings_[file] && !copy_start_) return readings_[file]->index;
  FileReading reading{.columns_hash = columns_hash_, .is_table = !is_text_[file]};
  cursor.finish().append_to(reading.index);
  if (copy_start_) reading.decoded = {copies_.from(*copy_start_)};
  if (files_.listing) files_.listing->set_reading(files_.paths[file], reading);
  return reading.index;
}

std::vector<int64_t> FileOpener::index_of(size_t file) {
  return readings_[file] ? readings_[file]->index : finish(file, *open(file));
}

std::vector<TablePiece> FileOpener::pieces_of(size_t file) const {
  const std::string& path = files_.paths[file];
  const std::unique_ptr<ByteSource> bytes = open_bytes(path, files_, 0, stop_);
  const std::string name =
      format_of_file(path, *bytes, files_, plan_.schema.format(), plan_.insists_on_format);
  if (!is_table_format(name) || !bytes->extent()) return {};
  return cut_into_pieces(TableReader(*bytes, display_name(path)).group_rows());
}

std::unique_ptr<RowCursor> FileOpener::open_piece(size_t file, const TablePiece& piece,
                                                  size_t piece_count) {
  if (!formats_[file]) formats_[file] = make_format(file, "arrow");
  const SeekSpacing spacing{spacing_.least_bytes, 2 * (spacing_.most_points / 2 / piece_count + 1)};
  return open_table(file, *open_bytes(files_.paths[file], files_, 0, stop_), piece.start,
                    piece.rows, spacing);
}

CopiedPiece FileOpener::finish_piece(RowCursor& cursor) {
  FileIndex index = cursor.finish();
  return {std::move(index), copies_.from(copy_start_.value_or(0))};
}

void FileOpener::set_decoded_copy(size_t file, std::span<const CopiedPiece> pieces) const {
  FileReading reading{.columns_hash = columns_hash_, .is_table = true};
  index_of_pieces(pieces).append_to(reading.index);
  for (const CopiedPiece& piece : pieces) reading.decoded.push_back(piece.bytes);
  if (files_.listing) files_.listing->set_reading(files_.paths[file], std::move(reading));
}

FileHead FileOpener::read_head(size_t file) const {
  if (formats_[file] && !is_text_[file]) return {"arrow", ""};
  FileHead head;
  auto bytes = std::make_unique<CopyingSource<std::string>>(open_source(file, 0), head.text);
  head.format = format_of_file(files_.paths[file], *bytes, files_, plan_.schema.format(),
                               plan_.insists_on_format);
  const std::unique_ptr<Format> format = make_format(file, head.format);
  LineReader lines(std::move(bytes), format->file_name());
  format->read_head(lines);
  return head;
}

std::unique_ptr<Format> FileOpener::make_format_from(size_t file, const FileHead& head) const {
  std::unique_ptr<Format> format = make_format(file, head.format);
  LineReader lines(head.text, format->file_name());
  format->read_head(lines);
  return format;
}

void FileOpener::check_stop() const {
  if (stop_.stop_requested()) fail(ErrorCode::kCancelled, "reading was stopped");
}

std::unique_ptr<RowCursor> FileOpener::open_table(size_t file, ByteSource& bytes,
                                                  const SeekPoint& start,
                                                  std::optional<int64_t> rows,
                                                  SeekSpacing spacing) {
  TableReader table(bytes, format(file).file_name());
  if (rows) table.limit_to(*rows);
  table.start(start.position.offset, plan_, format(file).folder_cells());
  const bool is_own_file = table.extent().file->path() == files_.paths[file];
  std::unique_ptr<RowCursor> cursor =
      make_table_cursor(std::move(table), start.row, is_own_file ? files_.listing : nullptr);
  if (!keeps_copies_) return cursor;
  copy_start_ = copies_.size();
  return make_copying_cursor(std::move(cursor), copies_, spacing);
}

std::unique_ptr<ByteSource> FileOpener::open_source(size_t file, uint64_t offset) const {
  if (has_decoded_copy(file)) return open_extent(readings_[file]->decoded.front(), offset);
  const std::string& path = files_.paths[file];
  return streams_ ? stream_bytes(path, files_, stop_) : open_bytes(path, files_, offset, stop_);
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

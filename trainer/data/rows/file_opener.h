#pragma once

#include <stop_token>

#include "flotilla/trainer/data/rows/table_pieces.h"

namespace flotilla {

// All that it takes to make a Format for a file's rows, without the file.
struct FileHead {
  std::string format;
  std::string text;  // The start of the file, as far as the format looks. For a table it is empty.
};

// Opens files by number, and owns a Format for each. The plan must outlive it. One thread uses it,
// but any thread may request the stop.
class FileOpener {
 public:
  // An index has seek points that are at least `seek_spacing` bytes apart.
  FileOpener(DataFiles files, const ReadingPlan& plan, std::stop_token stop = {},
             uint64_t seek_spacing = 16 << 10);

  const DataFiles& files() const { return files_; }

  // Lets rows be read while a pipe command is still printing them. It suits a reader that needs no
  // index, and that reads each file from its start to its end.
  void stream_pipe_output() { streams_ = true; }

  // Makes this opener keep a decoded copy of each table or compressed file that it reads to its
  // end, one file at a time. Later readers of the listed files can then start at any row.
  void keep_decoded_copies() { keeps_copies_ = true; }

  // Returns a cursor that stands at `start`, or by default at the file's first row.
  std::unique_ptr<RowCursor> open(size_t file, const SeekPoint& start = {});

  // Finishes a cursor that began at the file's start, and returns the index as FileIndex::append_to
  // writes it. The files' listing then has the index, and any copy.
  std::vector<int64_t> finish(size_t file, RowCursor& cursor);

  // Returns that index, and reads the file unless the listing has it.
  std::vector<int64_t> index_of(size_t file);

  bool has_decoded_copy(size_t file) const {
    return readings_[file] && !readings_[file]->decoded.empty();
  }

  // Returns the pieces of a table that can be read from the middle, and none for any other file.
  std::vector<TablePiece> pieces_of(size_t file) const;

  // Returns a cursor over one of the `piece_count` pieces that are being read.
  std::unique_ptr<RowCursor> open_piece(size_t file, const TablePiece& piece, size_t piece_count);

  // If decoded copies are kept, this finishes the last piece's cursor and returns its copy.
  CopiedPiece finish_piece(RowCursor& cursor);

  // Gives the listing the copies of all a table's pieces, which any openers may have made.
  void set_decoded_copy(size_t file, std::span<const CopiedPiece> pieces) const;

  // Returns the Format of a file that has been opened.
  Format& format(size_t file) const { return *formats_[file]; }

  // Reads the start of a file that has been opened, again.
  FileHead read_head(size_t file) const;

  // Returns a further Format for the file's rows, which another thread may use.
  std::unique_ptr<Format> make_format_from(size_t file, const FileHead& head) const;

  // Throws if a stop has been requested.
  void check_stop() const;

 private:
  std::unique_ptr<RowCursor> open_table(size_t file, ByteSource& bytes, const SeekPoint& start,
                                        std::optional<int64_t> rows, SeekSpacing spacing);
  std::unique_ptr<ByteSource> open_source(size_t file, uint64_t offset) const;
  std::unique_ptr<Format> make_format(size_t file, const std::string& format_name) const;

  DataFiles files_;
  const ReadingPlan& plan_;
  ColumnsByName columns_;
  std::stop_token stop_;
  SeekSpacing spacing_;
  uint64_t columns_hash_;
  bool streams_ = false;
  bool keeps_copies_ = false;
  Spool copies_;
  std::optional<uint64_t> copy_start_;  // It is set while a file is being copied.
  std::vector<std::shared_ptr<const FileReading>> readings_;  // Those that suit the plan, or null.
  std::vector<std::unique_ptr<Format>> formats_;
  std::vector<bool> is_text_;  // It is known once the file has a Format.
};

}  // namespace flotilla

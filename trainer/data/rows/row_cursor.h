// The ways of going through the rows of one file.
#pragma once

#include "flotilla/trainer/data/files/file_listing.h"
#include "flotilla/trainer/data/formats/table_format.h"

namespace flotilla {

// A row of a file at which reading can start.
struct SeekPoint {
  int64_t row = 0;  // The row's number within its file.
  // For a table, the offset is the number of a row group, and the lines are the rows before it.
  TextPosition position = {};
};

// What one reading of a file learns of where its rows are.
struct FileIndex {
  // Trainers exchange an index as a run of integers. `take_from` throws if the run is malformed.
  void append_to(std::vector<int64_t>& message) const;
  static FileIndex take_from(std::span<const int64_t>& message);

  int64_t rows = 0;
  bool is_seekable = false;                 // Whether a reader can start near any row.
  std::vector<SeekPoint> seek_points = {};  // The start of the file is not among them.
};

// Reads the rows of one file, in order. Only one thread at a time may use it.
class RowCursor {
 public:
  virtual ~RowCursor() = default;

  // Returns the next row, whose text is valid until the next call, or nothing after the last.
  virtual std::optional<RowText> next() = 0;

  // Passes over a row. Returns false after the last.
  virtual bool skip() { return next().has_value(); }

  // Returns the file's index, for which it may read the remaining rows. The cursor must have begun
  // at the start of the file.
  virtual FileIndex finish() = 0;
};

// How densely an index has its seek points.
struct SeekSpacing {
  uint64_t least_bytes;
  size_t most_points;  // It must be even.
};

// The index is seekable if `is_seekable` says that the lines' positions can be read from.
std::unique_ptr<RowCursor> make_text_cursor(LineReader lines, Format& format, bool is_seekable,
                                            SeekSpacing spacing);

// Reads a table that has been started. If `listing` is not null, the table is one of its files,
// whose version is checked.
std::unique_ptr<RowCursor> make_table_cursor(TableReader table, int64_t rows_before,
                                             std::shared_ptr<FileListing> listing);

// Passes a table's rows on, and appends them to `copy`. The index is that of the copy.
std::unique_ptr<RowCursor> make_copying_cursor(std::unique_ptr<RowCursor> table, Spool& copy,
                                               SeekSpacing spacing);

// Reads such a copy, which the reading has.
std::unique_ptr<RowCursor> make_copy_cursor(std::shared_ptr<const FileReading> reading,
                                            const SeekPoint& start);

}  // namespace flotilla

#pragma once

#include <stop_token>

#include "flotilla/trainer/data/formats/format.h"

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

// Reads the rows of one file, in order. Only one thread may use it.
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

  // Returns a cursor that stands at `start`, or by default at the file's first row.
  std::unique_ptr<RowCursor> open(size_t file, const SeekPoint& start = {});

  // Returns the Format of a file that has been opened.
  Format& format(size_t file) const { return *formats_[file]; }

  // Throws if a stop has been requested.
  void check_stop() const;

 private:
  std::unique_ptr<Format> make_format(size_t file, const std::string& format_name) const;

  DataFiles files_;
  const ReadingPlan& plan_;
  ColumnsByName columns_;
  std::stop_token stop_;
  uint64_t seek_spacing_;
  bool streams_ = false;
  std::vector<std::unique_ptr<Format>> formats_;
  std::vector<bool> is_text_;  // It is known once the file has a Format.
};

}  // namespace flotilla

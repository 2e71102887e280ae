#pragma once

#include "flotilla/trainer/data/rows/row_parser.h"

namespace flotilla {

// Describes some consecutive rows of one file.
struct RowSpan {
  size_t file = 0;
  TextPosition start = {};            // The start of a row, or of the file.
  int64_t skip = 0;                   // How many rows lie between `start` and the span.
  std::optional<int64_t> count = {};  // By default the span runs to the end of the file.
  bool ends_file = false;             // Whether the file must end after `count` rows.
};

// Opens listed files by number, and owns a Format for each. The plan must outlive it. One thread
// uses it, but any thread may request the stop.
class FileOpener {
 public:
  FileOpener(DataFiles files, const ReadingPlan& plan, std::stop_token stop = {});

  // Returns a reader that stands at `start`, or by default at the file's first row.
  LineReader open(size_t file, TextPosition start = {});

  // Returns the Format of a file that has been opened.
  Format& format(size_t file) const { return *formats_[file]; }

  std::string_view name(size_t file) const { return names_[file]; }

  // Throws if a stop has been requested.
  void check_stop() const;

 private:
  DataFiles files_;
  const ReadingPlan& plan_;
  std::stop_token stop_;
  std::vector<std::unique_ptr<Format>> formats_;
  std::vector<std::string> names_;
};

// Reads the rows of some spans, in order. It throws if a file does not have the rows that a span
// counts. Only one thread may use it and the others that share its opener.
class TextRows {
 public:
  TextRows(std::shared_ptr<FileOpener> opener, std::vector<RowSpan> spans)
      : opener_(std::move(opener)), spans_(std::move(spans)) {}

  // Reads every row of the files. It opens each file only once, so a file may be a pipe.
  TextRows(const DataFiles& files, const ReadingPlan& plan);

  // Returns the next row, or nothing after the last. The text is valid until the next row is read
  // by any TextRows that shares the opener.
  std::optional<TextRow> next();

 private:
  std::shared_ptr<FileOpener> opener_;
  std::vector<RowSpan> spans_;
  size_t current_ = 0;
  std::optional<LineReader> lines_;
};

}  // namespace flotilla

#pragma once

#include "flotilla/trainer/data/rows/row_parser.h"

namespace flotilla {

// Some consecutive rows of one file.
struct RowSpan {
  size_t file = 0;
  TextPosition start = {};            // Of a row, or of the file.
  int64_t skip = 0;                   // Rows between there and the first.
  std::optional<int64_t> count = {};  // By default, all that are left.
  bool ends_file = false;             // Whether no row should come after the count.
};

// Opens the listed files, and keeps a Format for each. The plan must outlive it.
class FileOpener {
 public:
  FileOpener(DataFiles files, const ReadingPlan& plan, std::stop_token stop = {})
      : files_(std::move(files)),
        plan_(plan),
        stop_(std::move(stop)),
        formats_(files_.paths.size()) {}

  // The reader stands at `start`, or else at the file's first row.
  LineReader open(size_t file, TextPosition start = {});

  // For a file that has been opened.
  Format& format(size_t file) const { return *formats_[file]; }

  std::string_view name(size_t file) const;

  // Throws if a stop has been requested.
  void check_stop() const;

 private:
  DataFiles files_;
  const ReadingPlan& plan_;
  std::stop_token stop_;
  std::vector<std::unique_ptr<Format>> formats_;
};

// The rows of some spans, in order. It throws if a file does not have the rows that a span counts.
class TextRows {
 public:
  TextRows(std::shared_ptr<FileOpener> opener, std::vector<RowSpan> spans)
      : opener_(std::move(opener)), spans_(std::move(spans)) {}

  // Every row, in one pass, so pipes work.
  TextRows(const DataFiles& files, const ReadingPlan& plan);

  // Its text is valid until any row is next taken from the opener's files.
  std::optional<TextRow> next();

 private:
  std::shared_ptr<FileOpener> opener_;
  std::vector<RowSpan> spans_;
  size_t current_ = 0;
  std::optional<LineReader> lines_;
};

}  // namespace flotilla

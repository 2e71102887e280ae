#pragma once

#include "flotilla/trainer/data/rows/file_opener.h"
#include "flotilla/trainer/data/rows/holdout.h"

namespace flotilla {

// A row that is not yet parsed, and where it comes from. It owns nothing.
struct RawRow {
  std::string_view text;  // For a table, the bytes of a PackedRow.
  Format* format;         // The reader of the row's file.
  int64_t line;           // For a table, the row's number. Both count from 1.
  int64_t number = 0;     // Its place among the rows of all the files, if they have an index.
};

// Gives rows one after another. Only one thread may use it.
class RawRows {
 public:
  virtual ~RawRows() = default;

  // Returns the next row, or nothing after the last. The text is valid until the next row is read
  // by any reader that shares this one's opener.
  virtual std::optional<RawRow> next() = 0;

  // Passes over the first `count` rows that are not held out, and the others among them. Returns
  // that count, or less if the rows end first. Call it at most once, and before `next`.
  virtual int64_t skip(int64_t count, const Holdout& holdout);
};

// Describes some consecutive rows of one file.
struct RowSpan {
  size_t file = 0;
  SeekPoint start = {};               // It is at or before the first row.
  int64_t first = 0;                  // The first row's number within the file.
  std::optional<int64_t> count = {};  // By default the span runs to the end of the file.
  bool ends_file = false;             // Whether the file must end after `count` rows.
  int64_t rows_before_file = 0;
};

// Reads the rows of some spans, in order. It throws if a file does not have the rows that a span
// counts.
class FileRows : public RawRows {
 public:
  FileRows(std::shared_ptr<FileOpener> opener, std::vector<RowSpan> spans)
      : opener_(std::move(opener)), spans_(std::move(spans)) {}

  // Reads every row of the files. It opens each file only once, so a file may be a pipe.
  FileRows(const DataFiles& files, const ReadingPlan& plan);

  std::optional<RawRow> next() override;

  // Returns the next row, which the spans' counts say is there.
  RawRow expect_next();

 private:
  void move_to(const RowSpan& span);
  [[noreturn]] void fail_other_rows() const;

  std::shared_ptr<FileOpener> opener_;
  std::vector<RowSpan> spans_;
  size_t current_ = 0;
  std::unique_ptr<RowCursor> cursor_;
  size_t cursor_file_ = 0;
  int64_t cursor_row_ = 0;  // The number of the row that the cursor gives next.
  bool is_in_span_ = false;
};

}  // namespace flotilla

// Matches the start of a CSV file with a schema. csv_discovery.h makes a schema from such a start.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "flotilla/trainer/data/formats/column_order.h"
#include "flotilla/trainer/data/text/cell_splitter.h"

namespace flotilla {

// Returns whether a row has `count` cells. Further cells may follow if they are empty, because
// spreadsheets add such cells.
bool has_cell_count(std::span<const std::string_view> cells, size_t count);

// Whether a line break between quotes is part of a cell, or ends the row.
enum class QuotedLineBreaks { kInCell, kEndRow };

// What the start of one file says about its rows: their delimiter and the order of their columns.
// In a file without a header, the first row and the schema decide these. The plan must outlive this
// object, and only one thread may use it.
class CsvHeader {
 public:
  // Until `read` is called, the delimiter and the order are the schema's.
  CsvHeader(const ReadingPlan& plan, QuotedLineBreaks line_breaks);

  // Looks for the header in the first lines, and consumes it together with any title above it.
  // Throws if a needed column is missing, or if the schema requires a header and there is none.
  void read(LineReader& lines, const std::vector<FolderCell>& folder_cells);

  const std::string& delimiter() const { return delimiter_; }
  const ColumnOrder& order() const { return order_; }
  bool was_found() const { return !line_.empty(); }

  // Returns whether `line`, which `lines` has just returned, is the header again, as in files that
  // were joined end to end. Throws if it has the columns in another order, because skipping it
  // would swap the columns of the rows below.
  bool is_repeated_by(std::string_view line, const LineReader& lines) const;

 private:
  void remember(std::string_view line, std::span<const std::string_view> names);
  void expect_row(std::string_view line, LineReader following_lines) const;
  bool match_first_row(std::string_view line, LineReader& following_lines);
  bool is_unlabelled_with_spare_delimiter(std::span<const std::string_view> cells,
                                          const ColumnOrder& order) const;

  const ReadingPlan& plan_;
  QuotedLineBreaks line_breaks_;
  std::vector<FolderCell> folder_cells_;
  std::string delimiter_;
  ColumnOrder order_;
  std::string line_;  // The header as the file spells it.
  bool has_row_names_ = false;

  // The header's needed names that are not numbers, longest first. A line that lacks one of them
  // cannot be a header, which spares most rows a closer look.
  std::vector<std::string> distinctive_names_;
};

}  // namespace flotilla

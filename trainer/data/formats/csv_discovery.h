// Works out the delimiter and the header of a CSV file from its first lines.
#pragma once

#include <string>
#include <vector>

#include "flotilla/trainer/data/formats/format.h"
#include "flotilla/trainer/data/text/cell_splitter.h"

namespace flotilla {

// Sets the columns and the delimiter of a new schema. They come from the options if those name the
// columns, and otherwise from the first lines of the first file that is not empty.
void discover_csv_columns(const DataFiles& files, const SchemaOptions& options, Schema& schema);

// Returns the delimiters that `line` could have, from the likeliest. That is `preferred`, unless it
// is empty or the line has Hive's.
std::vector<std::string> candidate_delimiters(std::string_view line, const std::string& preferred);

// Returns whether a line whose quote is open is a whole row of Spark's that has \"" in it. It is
// not if the lines below close the quote properly. `line` must not point into `lines`.
bool is_whole_row_with_escapes(std::string_view line, LineReader& lines, CellSplitter& splitter);

// Appends lines to `row` while a quoted cell is open. Returns false if the lines run out first.
bool complete_quoted_row(std::string& row, LineReader& lines, CellSplitter& splitter);

// Returns whether the rows below a header of this many names each begin with a name of their own,
// for which the header has no cell. R writes them so, and so does pandas when it aligns columns.
bool have_row_names(LineReader rows, const std::string& delimiter, size_t header_names);

}  // namespace flotilla

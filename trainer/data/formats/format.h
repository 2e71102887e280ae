// How the lines of a file become rows, and a row becomes cells. Each format is one file.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/trainer/data/schema/schema.h"
#include "flotilla/trainer/data/text/line_reader.h"

namespace flotilla {

// What is wanted of some files.
struct ReadingPlan {
  // Whether a file must have this column.
  bool needs(int column) const;

  Schema schema;
  bool labelled = true;        // Otherwise any labels are ignored.
  std::vector<int> kept = {};  // Columns whose text is copied into each row.
};

// One value of a column. A column may have any number in a row.
struct Cell {
  int column;  // Its position in the schema.
  std::string_view text;
};

struct RowText {
  std::string_view text;
  int64_t line;  // Its first.
};

// Reads one file, so it may insist that its rows are alike. Its plan must outlive it.
class Format {
 public:
  virtual ~Format() = default;

  // Takes whatever comes before the first row.
  virtual void read_head(LineReader& /*lines*/) {}

  // The text is valid until the next call. By default a row is a line that is not blank.
  virtual std::optional<RowText> next_row(LineReader& lines);

  // Appends the row's cells, which are valid until the next call. Throws the cause if it is bad.
  virtual void split(std::string_view row, std::vector<Cell>& cells) = 0;
};

struct FormatKind {
  // Whether find_columns must look at the files.
  bool (*needs_data)(const SchemaOptions&);

  // Adds the columns, with the roles that they have unless an option names them.
  void (*find_columns)(const DataFiles&, const SchemaOptions&, Schema&);

  std::unique_ptr<Format> (*make)(const ReadingPlan&);
};

FormatKind csv_format();
FormatKind criteo_format();
FormatKind libsvm_format();
FormatKind multislot_format();
FormatKind slot_format();

std::vector<std::string> format_names();
FormatKind format_named(std::string_view name);

// For the formats' own use.

std::unique_ptr<Format> make_table_format(const ReadingPlan& plan, bool cells_span_lines);

// The delimiters to try, of which `preferred` may be empty.
std::string delimiters_from(const std::string& preferred);
std::string checked_delimiter(char delimiter);

// Takes the first word off `text`. It is empty if there is none.
std::string_view take_word(std::string_view& text);

// visit(line) for the lines of the files that are not blank, while it returns true.
void visit_lines(const DataFiles& files, const std::function<bool(std::string_view)>& visit);

}  // namespace flotilla

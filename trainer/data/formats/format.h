// A data format says how the lines of a file become rows, and how a row becomes cells.
//
// To add the text format NAME, write NAME_format.cc, define `FormatKind NAME_format()` in it, and
// add NAME to the list in format.cc.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/trainer/data/schema/cell.h"
#include "flotilla/trainer/data/schema/schema.h"
#include "flotilla/trainer/data/text/line_reader.h"

namespace flotilla {

// Says which columns a reader takes from the files.
struct ReadingPlan {
  // Returns whether this column is read. A file must have it, unless it `may_lack` it.
  bool needs(int column) const;
  bool may_lack(int column) const;

  Schema schema;
  bool labelled = true;        // If false, rows need no label, and any label is ignored.
  std::vector<int> kept = {};  // The columns whose text is copied into Row::kept.

  // Whether every file must be in the schema's format. Otherwise a model that was trained on one
  // format with named columns reads the others too.
  bool insists_on_format = false;
};

// A value that a folder's name gives to all of a file's rows.
struct FolderCell {
  int column;
  std::string text;
};

struct RowText {
  std::string_view text;
  int64_t line;  // The number of the row's first line.
};

// Reads the rows of one file, and so may remember the file's header or insist that its rows are
// alike. The plan must outlive it, and only one thread may use it.
class Format {
 public:
  Format() = default;
  Format(const Format&) = default;
  Format& operator=(const Format&) = delete;
  virtual ~Format() = default;

  // Returns a format that splits the same file's rows, for another thread to use.
  virtual std::unique_ptr<Format> clone() const = 0;

  // Says which file the rows come from. Call it before anything else.
  void set_file(std::string name, std::vector<FolderCell> folder_cells = {});

  const std::string& file_name() const { return file_name_; }
  const std::vector<FolderCell>& folder_cells() const { return folder_cells_; }

  // These say, for a message, where a row is and what it holds.
  virtual std::string locate(int64_t line) const { return describe_line(file_name_, line); }
  virtual std::string show(std::string_view row) const { return quote(row); }

  // Consumes whatever stands above the first row, such as a title and a header.
  virtual void read_head(LineReader& /*lines*/) {}

  // Returns the next row, whose text is valid until the next call, or nothing at the end of the
  // file. By default a row is a line that is not blank.
  virtual std::optional<RowText> next_row(LineReader& lines);

  // Appends the row's cells, which are valid until the next call. Throws if the row is bad.
  virtual void split(std::string_view row, std::vector<Cell>& cells) = 0;

 private:
  std::string file_name_;
  std::vector<FolderCell> folder_cells_;
};

// In a schema that is being made, this width marks a column of lists whose length is not known yet.
inline constexpr int kUnmeasuredWidth = 0;

// The functions that define one format.
struct FormatKind {
  // Returns whether find_columns must read the files.
  bool (*needs_data)(const SchemaOptions&);

  // Adds the columns to a new schema, each with the role that it has unless an option names it.
  void (*find_columns)(const DataFiles&, const SchemaOptions&, Schema&);

  // Makes the reader for one file.
  std::unique_ptr<Format> (*make)(const ReadingPlan&);

  // Whether the files may have any columns, so that folders can add more.
  bool has_free_columns = false;
};

std::vector<std::string> format_names();

// Throws if no format has this name.
FormatKind format_named(std::string_view name);

// Returns whether DataSchema::infer needs files to tell what inputs a model has.
bool inputs_depend_on_data(const SchemaOptions& options);

// Removes the first word from `text` and returns it. The result is empty if `text` has no word.
std::string_view take_word(std::string_view& text);

// Returns how many of the first rows decide a new schema's columns and scaling. That is all of
// them, unless the schema is for a job that an early release began.
int64_t deciding_rows(const Schema& schema);

}  // namespace flotilla

// Tells which format a file is in, from its name and its first bytes.
#pragma once

#include <functional>
#include <string>

#include "flotilla/trainer/data/formats/format.h"

namespace flotilla {

// Returns the format that the name says, such as csv for a.csv.gz, or else an empty text.
std::string format_named_by(std::string_view path);

// Returns the format that the files' names say, or that of a first file that is a table, or else an
// empty text. Throws if the names say several.
std::string format_named_by(const DataFiles& files);

// Returns the format in which to read one of `files`. Throws if the file is not data, or is in a
// format that cannot stand in for the schema's. With `insists`, none can.
std::string format_of_file(const std::string& path, ByteSource& bytes, const DataFiles& files,
                           const std::string& schema_format, bool insists);

// Returns the format of some text that starts with `start` and is to be read by a schema.
std::string format_of_text(std::string_view start, const std::string& schema_format);

inline bool is_table_format(std::string_view format) {
  return format == "parquet" || format == "arrow";
}

// Opens one of the files from which a new schema is made. Throws if it is not in `format`.
std::unique_ptr<ByteSource> open_in_format(const std::string& path, const DataFiles& files,
                                           const std::string& format);

// Calls `use` on each line that is not blank, among those that decide a new schema.
void for_each_line(const DataFiles& files, const Schema& schema,
                   const std::function<void(std::string_view)>& use);

}  // namespace flotilla

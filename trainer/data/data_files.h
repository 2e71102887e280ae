#pragma once

#include <memory>
#include <string>
#include <vector>

struct ArrowArrayStream;  // Arrow's C stream interface defines it.

namespace flotilla {

class FileListing;

// Names the data to read: text, Parquet or Arrow files, which may be compressed, or a table in
// memory. A dataset throws if a file changes after the dataset was made.
struct DataFiles {
  // Takes all the rows of a table in memory, and releases the stream. They are kept in a temporary
  // file for as long as the result or a copy of it exists, so they can be read any number of times.
  static DataFiles from_arrow_stream(ArrowArrayStream* stream);

  // Each path is a file, a glob, or a folder with its subfolders. A folder's entries that start
  // with `_` or `.` are left out. The files of a glob or a folder are sorted by the bytes of their
  // names.
  std::vector<std::string> paths = {};

  // A bash command that is run once for each file, with the file as its standard input and its path
  // as $1. Its output is read instead. With a command, a path may also be a URL such as
  // s3://bucket/key, which is only passed on.
  std::string pipe_command = {};

  // Leave it alone. In its own copies, Flotilla notes here what it has learnt of the files.
  std::shared_ptr<FileListing> listing = {};
};

}  // namespace flotilla

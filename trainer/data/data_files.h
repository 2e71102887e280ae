#pragma once

#include <memory>
#include <string>
#include <vector>

namespace flotilla {

class FileVersions;

// Names the files to read. They hold UTF-8 text, plain or gzipped. A dataset throws if one changes
// after the dataset was made.
struct DataFiles {
  // Each path is a file, a glob, or a folder with its subfolders. A folder's entries that start
  // with `_` or `.` are left out. The files of a glob or a folder are sorted by the bytes of their
  // names.
  std::vector<std::string> paths = {};

  // A bash command that is run for each file, with the file as its standard input and its path as
  // $1. Its output is read instead, and must be the same every time. With a command, a path may
  // also be a URL such as s3://bucket/key, which is only passed on.
  std::string pipe_command = {};

  // Leave it empty. In its own copies, Flotilla notes here what the files were when it listed them.
  std::shared_ptr<FileVersions> versions = {};
};

}  // namespace flotilla

#pragma once

#include <string>
#include <vector>

namespace flotilla {

// Text in UTF-8, plain or gzipped.
struct DataFiles {
  // Each is a file, a glob, or a folder less its `_*` and `.*` entries. What a glob or a folder
  // gives is sorted by bytes.
  std::vector<std::string> paths = {};

  // A bash command that is run for each file, with the file as its standard input and its path as
  // $1. Its output is read instead, and must be the same every time. With a command, a path may
  // also be a URL such as s3://bucket/key, which is only passed on.
  std::string pipe_command = {};
};

}  // namespace flotilla

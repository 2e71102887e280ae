#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace flotilla {

struct InputFile {
  std::string path;
  uint64_t size = 0;
};

// Each pattern is a file, a glob, or a folder less its `_*` and `.*` entries. What a glob or a
// folder gives is sorted by bytes. Throws if a pattern gives nothing.
std::vector<std::string> expand_paths(const std::vector<std::string>& patterns);

// The same for data that is read more than once, which rules out pipes. Throws if a file comes
// twice.
std::vector<InputFile> list_files(const std::vector<std::string>& patterns);

// Identifies the files' contents and order, whatever their names. Beyond 256 MiB in all, it reads
// evenly spaced samples of each file.
uint64_t fingerprint_of(const std::vector<InputFile>& files);

}  // namespace flotilla

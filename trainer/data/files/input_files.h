// Turns the paths that a user gave into a list of files.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "flotilla/trainer/data/data_files.h"

namespace flotilla {

// The path that stands for a table in memory. No file can have it.
inline constexpr std::string_view kTableInMemory{"\0table", 6};

// Returns what messages call the file at this path.
std::string display_name(const std::string& path);

// Throws kBadData with a message that names the files.
[[noreturn]] void fail_no_rows(const DataFiles& files);

// Replaces each glob and folder with the files that it names. The path "-", which is the standard
// input, stays as it is. Throws if a path names no file.
DataFiles expand_paths(const DataFiles& files);

// Expands the paths of data that is read more than once, and notes the files' versions. Throws if a
// path is a pipe or the standard input, or if a file comes twice. Listed files stay as they are.
DataFiles list_files(const DataFiles& files);

// Returns whether the path is a URL, which only a pipe command can open.
bool is_url(std::string_view path);

// Returns whether the path is a URL or a table in memory.
inline bool has_no_file(std::string_view path) { return is_url(path) || path == kTableInMemory; }

// Returns whether what is at the path can be read more than once.
bool can_read_again(const std::string& path);

// Returns a text that is the same for all the paths of one file.
std::string file_identity(const std::string& path);

// Hashes the pipe command and the contents and order of listed files, but not their names. If the
// files are larger than the budget, it reads evenly spaced samples of each. For a URL it hashes the
// URL itself. Stored jobs hold these hashes, so the method never changes.
uint64_t fingerprint_of(const DataFiles& files, double budget_bytes = 256 << 20);

// Returns a fingerprint that is cheap enough for every trainer to take of every dataset.
inline uint64_t quick_fingerprint_of(const DataFiles& files) {
  return fingerprint_of(files, 1 << 20);
}

}  // namespace flotilla

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "flotilla/trainer/data/data_files.h"

namespace flotilla {

// The same files, one to a path. "-" is the standard input. Throws if a path gives nothing.
DataFiles expand_paths(const DataFiles& files);

// The same for data that is read more than once, which rules out pipes. Throws if a file comes
// twice.
DataFiles list_files(const DataFiles& files);

// Whether only the pipe command can open it.
bool is_url(std::string_view path);

// Of a listed file. It is 0 for a URL.
uint64_t size_of(const std::string& path);

// Identifies listed files' contents and order, whatever their names, and the pipe command. Beyond
// the budget, it reads evenly spaced samples of each file. A URL stands for its contents.
uint64_t fingerprint_of(const DataFiles& files, double budget_bytes = 256 << 20);

}  // namespace flotilla

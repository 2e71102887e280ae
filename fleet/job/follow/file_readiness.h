// Tells the finished files of a folder from those that are still being written.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "flotilla/runtime/os/file.h"

namespace flotilla::job {

// Returns the paths of the files in the folder and its subfolders, sorted. It leaves out the names
// that start with `.` or `_`, and those that writers use for unfinished files, such as a.csv.tmp.
std::vector<std::string> data_files_in(const std::filesystem::path& folder);

// Returns whether the file can be taken as finished, given that it has stayed as it is for this
// long. docs/live.md gives the rules. `settle` replaces the usual waits.
bool is_finished(const File& file, double unchanged_seconds, std::optional<double> settle);

}  // namespace flotilla::job

#pragma once

#include "flotilla/pserver/protocol/placement.h"
#include "flotilla/trainer/paddle/saved_files.h"

namespace flotilla::paddle {

struct Matches {
  std::vector<std::string> loaded;   // Each of these is text for a message.
  std::vector<std::string> missing;  // The partition's parameters that keep their values.
  std::vector<std::string> unused;   // What else the files have.
};

// Gives the partition's variables the saved values of their names, types and shapes. A table takes
// a dense embedding, whose ids are its row numbers, or shards: those of its name, or else the only
// ones of its width. All is checked before anything changes.
Matches load_matching(const SavedFiles& files, const Partition& partition);

// Calls load_matching, and logs what was and was not matched. Throws if no parameter is.
void warm_start(const SavedFiles& files, const Partition& partition,
                const std::filesystem::path& path);

}  // namespace flotilla::paddle

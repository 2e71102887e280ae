// A folder may hold both a model and training state, which were saved at different times.
#pragma once

#include <cstdint>
#include <filesystem>

namespace flotilla {

// Returns the `older_sibling` for a file that is about to be saved at this path, or 0 if it has
// none.
uint64_t older_sibling_of(const std::filesystem::path& path);

// Returns the file with the folder's newest parameters. That is the training state if the model was
// saved from the same ones. Throws if the folder has neither file.
std::filesystem::path newest_file_in(const std::filesystem::path& folder);

}  // namespace flotilla

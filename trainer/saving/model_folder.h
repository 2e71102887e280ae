// Finds the model that a user means by a folder.
#pragma once

#include <filesystem>
#include <vector>

namespace flotilla {

// The subfolder of a job's output in which it publishes versions.
inline constexpr const char* kPublishedFolder = "published";

// Returns the folders of the models that `folder` holds, the one to use first. That is the folder
// itself if it is a model's. Otherwise they are its published versions from the newest down, and
// then a finished job's model.
std::vector<std::filesystem::path> model_paths_in(const std::filesystem::path& folder);

// Returns the first of those. Throws kConfiguration if there is none.
std::filesystem::path model_path_in(const std::filesystem::path& folder);

// Returns the numbers of the versions in this very folder that have been published, highest first.
std::vector<int64_t> published_versions_in(const std::filesystem::path& folder);

}  // namespace flotilla

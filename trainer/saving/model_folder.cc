#include "flotilla/trainer/saving/model_folder.h"

#include <algorithm>

#include "flotilla/pserver/snapshot/chain.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/trainer/paddle/saved_files.h"

namespace flotilla {
namespace {

// It lists the folder, because a shared file system may remember that a name was absent.
bool lists_entry(const std::filesystem::path& folder, const char* name) {
  return is_directory(folder) && std::ranges::count(names_in_folder(folder), name) != 0;
}

}  // namespace

std::vector<int64_t> published_versions_in(const std::filesystem::path& folder) {
  std::vector<int64_t> numbers = kVersionNames.numbers_in(folder);
  std::erase_if(numbers, [&](int64_t number) {
    return !lists_entry(kVersionNames.path(folder, number), kModelFile);
  });
  return numbers;
}

std::vector<std::filesystem::path> model_paths_in(const std::filesystem::path& folder) {
  if (lists_entry(folder, kModelFile)) return {folder};
  std::vector<std::filesystem::path> paths;
  const bool is_output = lists_entry(folder, kPublishedFolder);
  const std::filesystem::path versions = is_output ? folder / kPublishedFolder : folder;
  if (is_directory(versions)) {
    for (const int64_t number : published_versions_in(versions))
      paths.push_back(kVersionNames.path(versions, number));
  }
  if (lists_entry(folder, "model") && lists_entry(folder / "model", kModelFile))
    paths.push_back(folder / "model");
  if (paths.empty() && !is_output && paddle::SavedFiles::find(folder)) paths.push_back(folder);
  return paths;
}

std::filesystem::path model_path_in(const std::filesystem::path& folder) {
  const std::vector<std::filesystem::path> paths = model_paths_in(folder);
  if (!paths.empty()) return paths.front();
  fail(ErrorCode::kConfiguration, "{} holds no model{}", quote(folder.native()),
       exists(folder) ? "" : ", and does not exist");
}

}  // namespace flotilla

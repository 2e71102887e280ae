#include "flotilla/fleet/job/records/held_out.h"

#include <filesystem>
#include <set>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/trainer/data/files/file_listing.h"
#include "flotilla/trainer/data/files/input_files.h"

namespace flotilla::job {
namespace {

// A glob stands for itself.
std::set<std::string> identities_of(const std::vector<std::string>& paths) {
  std::set<std::string> identities;
  for (const std::string& path : paths) {
    const bool is_glob = !has_no_file(path) && !std::filesystem::exists(path);
    identities.insert(is_glob ? path : file_identity(path));
  }
  return identities;
}

}  // namespace

bool is_held_out(const DataFiles& eval_data, const DataFiles& data) {
  if (eval_data.listing == data.listing) return false;
  // Two pipe commands may take different rows from one file.
  if (eval_data.pipe_command != data.pipe_command) return true;
  const std::set<std::string> given = identities_of(data.listing->given_paths());
  DataFiles given_as_both{{}, data.pipe_command};
  for (const std::string& path : identities_of(eval_data.listing->given_paths())) {
    if (given.contains(path) && path != kTableInMemory) given_as_both.paths.push_back(path);
  }
  const std::set<std::string> meant = identities_of(expand_paths(given_as_both).paths);
  const std::set<std::string> trained_on = identities_of(data.paths);
  for (const std::string& path : eval_data.paths) {
    const std::string identity = file_identity(path);
    if (path == kTableInMemory || !trained_on.contains(identity) || meant.contains(identity))
      continue;
    fail(ErrorCode::kConfiguration,
         "{} is under both --data and --eval-data, so its score would not be held out; narrow the "
         "glob or the folder",
         quote(path));
  }
  return meant.empty();
}

}  // namespace flotilla::job

#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "flotilla/runtime/base/mutex.h"
#include "flotilla/trainer/data/files/file_versions.h"
#include "flotilla/trainer/data/files/spool.h"

namespace flotilla {

// What a process has learnt of some files since it listed them, so that no work is done twice. All
// copies of the listed DataFiles share it. It is thread-safe.
class FileListing {
 public:
  // `given` has the paths as the user gave them, and `paths` the files that those name.
  FileListing(std::vector<std::string> given, const std::vector<std::string>& paths)
      : given_(std::move(given)), versions_(paths) {}

  const std::vector<std::string>& given_paths() const { return given_; }
  FileVersions& versions() { return versions_; }

  // A copy stands in for a path that has no file to read: it is what a pipe command printed, or a
  // table from memory.
  std::optional<Extent> copy_of(const std::string& path) const;
  void set_copy(const std::string& path, Extent copy);

  // Returns the path's copy. If it has none yet, `write` is called to make one.
  Extent copy_of(const std::string& path, const std::function<void(Spool&)>& write);

  // These keep a file's row index, in the form that trainers send each other.
  std::optional<std::vector<int64_t>> index_of(const std::string& path) const;
  void set_index(const std::string& path, std::vector<int64_t> index);

 private:
  const std::vector<std::string> given_;
  FileVersions versions_;

  Mutex spool_mutex_;
  Spool spool_ ABSL_GUARDED_BY(spool_mutex_);

  mutable Mutex mutex_;
  std::map<std::string, Extent> copies_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, std::vector<int64_t>> indexes_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace flotilla

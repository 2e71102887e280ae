#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "flotilla/runtime/base/mutex.h"
#include "flotilla/trainer/data/files/file_versions.h"
#include "flotilla/trainer/data/files/spool.h"

namespace flotilla {

// What a reading of one file has left for later readers that take the same columns from it.
struct FileReading {
  uint64_t columns_hash = 0;
  std::vector<int64_t> index = {};  // In the form that trainers send each other.

  // Unless it is empty, the index is of this copy. It has the file's text in one extent, or its
  // table's packed rows in extents that follow each other.
  std::vector<Extent> decoded = {};
  bool is_table = false;
};

// What a process has learnt of some files since it listed them, so that no work is done twice. All
// copies of the listed DataFiles share it. It is thread-safe.
class FileListing {
 public:
  // `given` has the paths as the user gave them, and `paths` the files that those name.
  FileListing(std::vector<std::string> given, const std::vector<std::string>& paths)
      : given_(std::move(given)), versions_(paths) {}

  const std::vector<std::string>& given_paths() const { return given_; }
  FileVersions& versions() { return versions_; }

  // Returns the rank of the trainer that hashes, counts and surveys a file for all the others. They
  // take the files in turn, except that trainer 0 keeps some first ones that it has read already.
  int reader_of(size_t file, int trainers) const {
    return file < files_of_trainer_0_ ? 0 : static_cast<int>(file % trainers);
  }
  void set_files_of_trainer_0(size_t count) { files_of_trainer_0_ = count; }

  // A copy stands in for a path that has no file to read: it is what a pipe command printed, or a
  // table from memory.
  std::optional<Extent> copy_of(const std::string& path) const;
  void set_copy(const std::string& path, Extent copy);

  // Returns the path's copy. If it has none yet, `write` is called to make one.
  Extent copy_of(const std::string& path, const std::function<void(Spool&)>& write);

  // These keep the last reading of a file for each choice of columns.
  std::vector<std::shared_ptr<const FileReading>> readings_of(const std::string& path) const;
  void set_reading(const std::string& path, FileReading reading);

 private:
  const std::vector<std::string> given_;
  FileVersions versions_;
  std::atomic<size_t> files_of_trainer_0_ = 0;

  Mutex spool_mutex_;
  Spool spool_ ABSL_GUARDED_BY(spool_mutex_);

  mutable Mutex mutex_;
  std::map<std::string, Extent> copies_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, std::vector<std::shared_ptr<const FileReading>>> readings_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace flotilla

#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "flotilla/runtime/base/mutex.h"
#include "flotilla/runtime/os/file.h"

namespace flotilla {

// Contents are hashed in blocks of this size. The last block is shorter, and may be empty.
inline constexpr size_t kHashedBlockBytes = 1 << 20;

// Returns a hash of all of a file's bytes.
uint64_t hash_whole_file(const File& file);

// Remembers which version of each of some files is being read, so that no job trains on a mixture
// of two. Its checks throw kBadData. It is thread-safe.
class FileVersions {
 public:
  // Notes the size and the times of each path that is not a URL. `is_piped` says whether the files
  // are read through a pipe command.
  FileVersions(const std::vector<std::string>& paths, bool is_piped);

  // Checks a file that has been opened by one of those paths.
  void expect_unchanged(const File& file);

  // Checks the hash of one block of a path's contents, or notes it if it is the first to be given.
  // A pipe command's output has one for each block, and a file that is read directly has one only.
  // With that one, a file that has been touched or copied back counts as unchanged.
  void expect_block(const std::string& path, size_t block, uint64_t hash);

  // Returns the hashes that `expect_block` has been given.
  std::vector<uint64_t> block_hashes(const std::string& path) const;

 private:
  struct Stamp {
    int64_t size = 0;
    int64_t modified = 0;  // The two times are in nanoseconds.
    uint64_t inode = 0;
    int64_t status_changed = 0;
  };
  struct Version {
    Stamp stamp = {};
    std::vector<uint64_t> block_hashes = {};
  };

  static Stamp stamp_of(const File& file);

  const bool is_piped_;
  mutable Mutex mutex_;
  std::map<std::string, Version> versions_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace flotilla

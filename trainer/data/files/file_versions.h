#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "flotilla/runtime/base/mutex.h"
#include "flotilla/trainer/data/files/spool.h"

namespace flotilla {

// Returns a hash of all the bytes. Stored jobs hold these hashes, so the method never changes.
uint64_t hash_whole_file(const File& file);
uint64_t hash_whole_extent(const Extent& extent);

// Remembers which version of each of some files is being read, so that no job trains on a mixture
// of two. Its checks throw kBadData. It is thread-safe.
class FileVersions {
 public:
  // Notes the size and the times of each path that is a file.
  explicit FileVersions(const std::vector<std::string>& paths);

  // Checks a file that has been opened by one of those paths. If its hash is known, a file that has
  // been touched or copied back counts as unchanged.
  void expect_unchanged(const File& file);

  // Checks the hash of a file, or of what its pipe command printed. The first one is only noted.
  void expect_hash(const std::string& path, uint64_t hash, bool is_piped);

  std::optional<uint64_t> hash_of(const std::string& path) const;

  // Returns whether `expect_hash` has failed for any file.
  bool has_refused_a_hash() const { return has_refused_a_hash_; }

 private:
  struct Stamp {
    int64_t size = 0;
    int64_t modified = 0;  // The two times are in nanoseconds.
    uint64_t inode = 0;
    int64_t status_changed = 0;
  };
  struct Version {
    Stamp stamp = {};
    std::optional<uint64_t> hash = {};
  };

  static Stamp stamp_of(const File& file);

  std::atomic<bool> has_refused_a_hash_ = false;
  mutable Mutex mutex_;
  std::map<std::string, Version> versions_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace flotilla

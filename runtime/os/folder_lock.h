#pragma once

#include <filesystem>
#include <optional>
#include <thread>

#include "flotilla/runtime/os/file.h"

namespace flotilla {

// Keeps other processes, on any machine, out of a folder for as long as it lives.
//
// `flock` is missing on some shared file systems, and on others it holds for one machine only. So
// the owner also keeps changing a file of its own in the folder, and a file that has stopped
// changing counts as left by a crash. Where `flock` shows that already, nobody waits to see it.
class FolderLock {
 public:
  // The folder must exist. Throws kConfiguration if another process holds it. Processes that give
  // the same `group`, other than 0, hold it together.
  explicit FolderLock(const std::filesystem::path& folder, uint64_t group = 0);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

  // Throws if this process was frozen for so long that another has taken the folder.
  void expect_held() const;

  // Removes the files of the group's other processes, some of which may have crashed.
  void end_group() const;

 private:
  std::vector<std::string> heartbeats_of_group() const;
  void clear_other_heartbeats(const std::optional<std::string>& covered_prefix) const;
  void release();

  std::filesystem::path folder_;
  std::string group_suffix_;  // It is empty without a group.
  File lock_file_;
  std::filesystem::path heartbeat_;
  std::jthread beating_;
};

}  // namespace flotilla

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
  // The folder must exist. Throws kConfiguration if another process holds it.
  explicit FolderLock(const std::filesystem::path& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

  // Throws if this process was frozen for so long that another has taken the folder.
  void expect_held() const;

 private:
  void clear_other_heartbeats(const std::optional<std::string>& covered_prefix) const;
  void release();

  std::filesystem::path folder_;
  File lock_file_;
  std::filesystem::path heartbeat_;
  std::jthread beating_;
};

}  // namespace flotilla

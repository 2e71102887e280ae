#pragma once

#include <cstdint>
#include <filesystem>
#include "flotilla/pserver/checkpoint/files.h"

namespace flotilla {

// One run's exclusive right to change a checkpoint folder. The lease is a hidden subfolder, and
// every change begins by renaming a file into or out of it. A newer run removes that subfolder, so
// any change that an older run still tries then fails.
//
// No folder is ever renamed, and no checkpoint's name is used twice. Another machine may remember
// for a minute what a name stood for, and would then write its part into the wrong folder.
class FolderLease {
 public:
  // Takes a new lease, which revokes all earlier ones.
  static FolderLease claim(const std::filesystem::path& folder);

  // Refers to a lease that has been taken. The key tells apart two leases of one number.
  FolderLease(std::filesystem::path folder, int64_t number, uint64_t key);

  int64_t number() const { return number_; }
  uint64_t key() const { return key_; }

  // Returns whether no newer run has revoked the lease.
  bool is_current() const;
  void expect_current() const;

  // Returns the subfolder that is the lease. The run may keep files of its own there.
  std::filesystem::path own_folder() const;

  // In a job with replicas, the run's lease is used by one primary of partition 0 after another.
  // This takes it for the one of that view, after which the changes of earlier ones fail.
  void become_primary(int64_t view);

  // Makes the folder of a new, unfinished checkpoint, and returns its number, which is above
  // `least`. Training waits for this, so it syncs nothing. Whoever writes into the folder must sync
  // it first.
  int64_t begin_checkpoint(int64_t least) const;

  // Deletes what was left unfinished before this checkpoint was begun.
  void remove_abandoned(int64_t checkpoint) const;

  // Renames the manifest into the checkpoint's folder. That one rename is the commit.
  void commit_checkpoint(int64_t checkpoint, CheckpointManifest manifest) const;

  void remove_checkpoint(int64_t checkpoint) const;

 private:
  std::filesystem::path staging_folder() const;
  void mark_as_unfinished(const std::filesystem::path& checkpoint) const;

  std::filesystem::path folder_;
  int64_t number_;
  uint64_t key_;
  int64_t primary_since_ = 0;
};

// Frees the space that an unfinished checkpoint takes, as far as it can. Its folder stays, so that
// its number is not used again.
void remove_parts(const std::filesystem::path& checkpoint) noexcept;

}  // namespace flotilla

#pragma once

#include <cstdint>
#include <filesystem>

namespace flotilla {

// One run's exclusive right to change a checkpoint folder. The lease is a hidden subfolder, and
// every change is a rename into or out of it. A newer run removes that subfolder, so any change
// that an older run still tries then fails.
class FolderLease {
 public:
  // Takes a new lease. This revokes all earlier ones, and deletes their unfinished work.
  static FolderLease claim(const std::filesystem::path& folder);

  // Refers to a lease that has been taken. The key tells apart two leases of one number.
  FolderLease(std::filesystem::path folder, int64_t number, uint64_t key);

  int64_t number() const { return number_; }
  uint64_t key() const { return key_; }

  // Returns whether no newer run has revoked the lease.
  bool is_current() const;
  void expect_current() const;

  // Returns the folder in which the next checkpoint is put together.
  std::filesystem::path draft() const { return own_folder() / "draft"; }

  void begin_draft() const;

  // Renames the draft into place. That one rename is the commit of a checkpoint.
  void commit_draft(int64_t checkpoint) const;

  void remove_checkpoint(int64_t checkpoint) const;

 private:
  std::filesystem::path own_folder() const;
  void remove_atomically(const std::filesystem::path& path) const;

  std::filesystem::path folder_;
  int64_t number_;
  uint64_t key_;
};

}  // namespace flotilla

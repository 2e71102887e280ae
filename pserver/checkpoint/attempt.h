#pragma once

#include <cstdint>
#include <filesystem>

namespace flotilla {

// One run's right to change a checkpoint folder. It is a hidden folder inside that one, and all
// changes are renames into or out of it. A newer run takes it away, so whatever an older one still
// tries then fails.
class Attempt {
 public:
  // Ends all earlier attempts, and deletes their unfinished work.
  static Attempt claim(const std::filesystem::path& folder);

  // One that another process has claimed. The key tells attempts of one number apart.
  Attempt(std::filesystem::path folder, int64_t number, uint64_t key);

  int64_t number() const { return number_; }
  uint64_t key() const { return key_; }

  bool is_current() const;
  void expect_current() const;

  // Where the next checkpoint is put together.
  std::filesystem::path draft() const { return own_folder() / "draft"; }

  void begin_draft() const;
  void commit_draft(int64_t checkpoint) const;
  void remove_checkpoint(int64_t checkpoint) const;

 private:
  std::filesystem::path own_folder() const;
  void remove_at_once(const std::filesystem::path& path) const;

  std::filesystem::path folder_;
  int64_t number_;
  uint64_t key_;
};

}  // namespace flotilla

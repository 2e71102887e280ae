#pragma once

#include <atomic>
#include <chrono>
#include <map>

#include "flotilla/deploy/serving/served_model.h"

namespace flotilla::serving {

// A version that has been verified. A request holds one from its start to its end.
struct Version {
  // Returns false if the version's files have been written over, so that its scores are wrong.
  bool is_intact() const;

  std::string name;
  std::unique_ptr<ServedModel> model;
  std::shared_ptr<const MappedValues> values;  // It is null for a model of Paddle's.
  std::filesystem::path folder;
  FileStamp stamp;     // That of the file that makes the folder a model.
  int64_t lost_pages;  // How many the process had met when the version was opened.
};

// Keeps the newest whole version of the model in a folder.
class ModelWatcher {
 public:
  explicit ModelWatcher(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // Moves to the folder's best version that can be used. It logs why it passes one over, and
  // returns the first such error. Only one thread may call it.
  std::optional<Error> refresh();

  // Any thread may call these. The version is null until there is one.
  std::shared_ptr<const Version> current() const;
  int64_t refused_count() const { return refused_count_; }

 private:
  using Clock = std::chrono::steady_clock;

  // A model that could not be used. It is tried again, since its files may still be on their way.
  struct Failure {
    FileStamp stamp;
    Clock::time_point next_try;
  };

  bool try_version(const std::filesystem::path& folder, const FileStamp& stamp,
                   const Version* earlier, std::optional<Error>& first_error);

  std::filesystem::path folder_;
  std::map<std::filesystem::path, Failure> failures_;
  std::atomic<int64_t> refused_count_ = 0;

  mutable Mutex mutex_;
  std::shared_ptr<const Version> current_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace flotilla::serving

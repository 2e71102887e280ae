#pragma once

#include <filesystem>
#include <optional>

#include "flotilla/deploy/results.h"
#include "flotilla/trainer/storage/file.h"

namespace flotilla {

// The folder that `train` fills. What it holds stays as it is until a new model is ready to save.
class OutputFolder {
 public:
  explicit OutputFolder(std::filesystem::path path) : path_(std::move(path)) {}

  std::filesystem::path model_path() const { return path_ / "model"; }
  std::filesystem::path new_model_path() const { return path_ / ".new-model"; }
  std::filesystem::path log_path() const { return path_ / "log"; }

  // Keeps other jobs out while this object lives. Returns the summary if `job` is finished already.
  // Throws if the folder is in use, or holds another job's work that is not to be overwritten.
  std::optional<Json> claim(const Json& job, bool overwrite);

  // Makes the model that was saved in new_model_path() the folder's own.
  void adopt_new_model(const Json& job) const;

  // Marks the job as finished.
  void record_summary(const Json& summary) const;

 private:
  std::filesystem::path path_;
  std::optional<File> lock_;
};

}  // namespace flotilla

#pragma once

#include <filesystem>
#include <optional>

#include "flotilla/fleet/job/records/text.h"
#include "flotilla/fleet/train.h"
#include "flotilla/runtime/os/file.h"

namespace flotilla::job {

// The folder that `train` fills. A job that it holds stays as it is until a new one is ready.
class OutputFolder {
 public:
  explicit OutputFolder(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path model_path() const { return path_ / "model"; }
  std::filesystem::path state_path() const { return path_ / "state"; }
  std::filesystem::path checkpoints_path() const { return path_ / "checkpoints"; }
  std::filesystem::path log_path() const { return path_ / "log"; }
  std::filesystem::path profile_path() const { return path_ / "profile"; }
  std::filesystem::path history_path() const { return path_ / "metrics.jsonl"; }
  std::filesystem::path report_path() const { return path_ / "report.html"; }

  // A launcher leaves the schema here for the processes that it starts.
  std::filesystem::path schema_path() const { return path_ / ".schema.json"; }

  // A job's files wait in this folder until the job is finished.
  OutputFolder draft() const { return OutputFolder(path_ / ".new"); }

  // Returns the contents of job.json, which are not an object unless the folder holds a job.
  Json job() const;

  // Returns nothing unless the folder has a readable summary.json.
  std::optional<TrainSummary> summary() const;

  // Reads all of the model and the training state, and logs any damage.
  bool has_whole_model() const;

  // Keeps other jobs out while this object lives. Returns the summary if `job` is finished already.
  // Throws if the folder is in use, or holds another job's work that is not to be overwritten.
  std::optional<TrainSummary> claim(const Json& job, bool overwrite);

  void discard_checkpoints() const;

  // Makes the files of the draft and of `kept` the folder's own, and marks the job as finished. If
  // it is cut short, it can be called again.
  void finish(const Json& job, const OutputFolder& kept, const TrainSummary& summary) const;

  void record_summary(const TrainSummary& summary) const;

 private:
  std::filesystem::path path_;
  std::optional<File> lock_;
};

// Returns what a job's checkpoints depend on, which is its identity without the number of epochs.
std::string checkpoint_inputs(Json job);

// The result is not an object if the file is missing or damaged.
Json read_json(const std::filesystem::path& path);

// Replaces the file atomically.
void write_whole_file(const std::filesystem::path& path, std::string_view text);

}  // namespace flotilla::job

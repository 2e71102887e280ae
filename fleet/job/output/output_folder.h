#pragma once

#include <filesystem>
#include <optional>
#include <set>

#include <memory>
#include "flotilla/fleet/job/records/text.h"
#include "flotilla/fleet/train.h"
#include "flotilla/runtime/os/file.h"
#include "flotilla/runtime/os/folder_lock.h"
#include "flotilla/trainer/saving/model_folder.h"

namespace flotilla::job {

// The folder that `train` fills. A job that it holds stays as it is until a new one is ready.
class OutputFolder {
 public:
  explicit OutputFolder(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path model_path() const { return path_ / "model"; }
  std::filesystem::path state_path() const { return path_ / "state"; }
  std::filesystem::path checkpoints_path() const { return path_ / "checkpoints"; }
  std::filesystem::path published_path() const { return path_ / kPublishedFolder; }
  std::filesystem::path log_path() const { return path_ / "log"; }
  std::filesystem::path profile_path() const { return path_ / "profile"; }
  std::filesystem::path history_path() const { return path_ / "metrics.jsonl"; }
  std::filesystem::path report_path() const { return path_ / "report.html"; }
  std::filesystem::path events_path() const { return path_ / "tensorboard"; }
  std::filesystem::path search_path() const { return path_ / "search.json"; }

  // A job that follows a folder keeps its plan in the first, and lists its files in the second.
  std::filesystem::path follow_path() const { return path_ / "follow.json"; }
  std::filesystem::path taken_files_path() const { return path_ / "followed.tsv"; }

  // A launcher leaves the schema and the job's identity here for the processes that it starts.
  std::filesystem::path handoff_path() const { return path_ / ".launch.json"; }

  // A run's files wait in a folder of its own until the job is finished, so that a run that fails
  // harms no other's. Runs of early releases have the number 0.
  OutputFolder draft(uint64_t run) const;
  bool has_drafts() const;
  void remove_drafts() const;

  // Returns the contents of job.json, which are not an object unless the folder holds a job.
  Json job() const;

  // Returns nothing unless the folder has a readable summary.json.
  std::optional<TrainSummary> summary() const;

  // Returns whether there is any part of a finished job.
  bool holds_a_result() const;

  // These read all of the model, and of the training state, and log any damage.
  bool has_whole_model() const;
  bool has_whole_state() const;

  // Keeps other jobs out while this object lives. Throws kConfiguration if the folder is in use, a
  // newer release has used it, or its file system could not keep the job's work safe.
  // The processes of a job with slices, any of which may come to write here, give the same `run`.
  void claim(uint64_t run = 0);

  // Call it when such a job is done. It clears the claims of its processes that were lost.
  void end_run() const;

  // Marks any report.html as not that of a finished last run, or takes the mark away.
  void mark_report(bool is_unfinished) const;

  void discard_checkpoints() const;

  // Removes the published versions but for the links of these numbers, and any above `newest`.
  void remove_versions(const std::set<int64_t>& kept, int64_t newest) const;

  // Makes the files of the draft and of `kept` the folder's own, and marks the job as finished. If
  // it is cut short, it can be called again.
  void finish(const Json& job, const OutputFolder& draft, const OutputFolder& kept,
              const TrainSummary& summary) const;

  void record_summary(const TrainSummary& summary) const;

 private:
  std::filesystem::path path_;
  std::unique_ptr<FolderLock> lock_;
};

// The result is not an object if the file is missing or damaged.
Json read_json(const std::filesystem::path& path);

// Replaces the file atomically.
void write_whole_file(const std::filesystem::path& path, std::string_view text);

}  // namespace flotilla::job

#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <optional>

#include "flotilla/fleet/job/follow/taken_files.h"
#include "flotilla/runtime/os/mapped_file.h"

namespace flotilla::job {

// Finds the files of a folder that are finished, and that a job has not taken.
class NewFiles {
 public:
  // See TrainOptions for `settle`.
  NewFiles(std::filesystem::path folder, std::optional<double> settle);

  // Says that this file has been taken, so that it is not given again, even under another name.
  void note_taken(const TakenFile& file);

  // Returns whether the file is still there, with the bytes that it had.
  bool is_unchanged(const TakenFile& file) const;

  // Returns the name of a file that has this one's bytes, since it may have been moved.
  std::optional<std::string> present_name_of(const TakenFile& file) const;

  // Returns the names of the files that are finished, and have changed since `next` last saw them.
  std::vector<std::string> list_finished();

  // Returns the first new file by name, if there is one now. It is not given again unless it
  // changes.
  std::optional<TakenFile> next();

 private:
  using Clock = std::chrono::steady_clock;

  // A file that was unfinished, or that waits for its turn.
  struct Waiting {
    FileStamp stamp;
    Clock::time_point since;
    bool is_reported = false;
  };

  bool is_ready(const std::string& name, const FileStamp& stamp);
  std::optional<TakenFile> identify(const std::string& name);
  bool was_taken(const TakenFile& file, const std::shared_ptr<const File>& opened) const;

  std::filesystem::path folder_;
  std::optional<double> settle_;
  std::map<std::string, TakenFile> taken_by_name_;
  std::multimap<uint64_t, std::string> taken_by_hash_;
  std::map<std::string, std::pair<int64_t, int64_t>> handled_;  // Their sizes and times.
  std::map<std::string, Waiting> waiting_;
  std::deque<std::string> queue_;
  Clock::time_point next_listing_;
};

}  // namespace flotilla::job

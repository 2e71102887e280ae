#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "flotilla/proto/job.pb.h"
#include "flotilla/runtime/os/file.h"

namespace flotilla::job {

// The metrics.jsonl of a job that follows a folder, which has a line for each file.
class FileHistory {
 public:
  // Keeps only the lines of the first `done` files, since the others will be trained on again.
  // It writes to a new file, which a former owner of slice 0 does not have open.
  FileHistory(const std::filesystem::path& path, int64_t done);

  // The record's epoch is the file's number, and its `eval` is from before training on the file.
  void add(const std::string& name, const proto::EpochRecord& record,
           const proto::TrainingTotals& totals) const;

  // Returns the loss on a file of an earlier run from before it was trained on, if that is known.
  std::optional<double> loss_before(int64_t file) const;

 private:
  std::unique_ptr<File> file_;
  std::map<int64_t, double> losses_before_;
};

}  // namespace flotilla::job

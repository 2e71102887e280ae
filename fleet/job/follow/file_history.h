#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "flotilla/fleet/job/output/lead_claim.h"
#include "flotilla/proto/job.pb.h"

namespace flotilla::job {

// The metrics.jsonl of a job that follows a folder, which has a line for each file.
class FileHistory {
 public:
  // Keeps only the lines of the first `done` files, since the others will be trained on again.
  // It writes nothing once the claim is not current.
  FileHistory(std::filesystem::path path, LeadClaim claim, int64_t done);

  // The record's epoch is the file's number, and its `eval` is from before training on the file.
  void add(const std::string& name, const proto::EpochRecord& record,
           const proto::TrainingTotals& totals) const;

  // Returns the loss on a file of an earlier run from before it was trained on, if that is known.
  std::optional<double> loss_before(int64_t file) const;

 private:
  std::filesystem::path path_;
  LeadClaim claim_;
  std::map<int64_t, double> losses_before_;
};

}  // namespace flotilla::job

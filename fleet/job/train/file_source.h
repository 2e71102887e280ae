#pragma once

#include "flotilla/fleet/job/follow/file_history.h"
#include "flotilla/fleet/job/follow/new_files.h"
#include "flotilla/fleet/job/follow/row_sample.h"
#include "flotilla/fleet/job/output/lead_claim.h"
#include "flotilla/fleet/train.h"

namespace flotilla::job {

// Gives trainer 0 the files that a following job is to train on, each once and in a fixed order.
class FileSource {
 public:
  struct Next {
    // It is empty if the file that has this place in the order has since been lost.
    std::optional<std::string> name = {};
    DataFiles checked = {};  // It keeps what any pipe command has printed.
    RowSample sample = {};
  };

  // The job has finished `done` files, and may have begun the next. The options and the schema must
  // outlive the source.
  FileSource(const TrainOptions& options, const DataSchema& schema, LeadClaim claim, uint64_t run,
             int64_t done, bool has_begun_next);

  // Returns samples of the last few files that were finished, as far as they are still there.
  std::vector<RowSample> latest_samples(size_t count, const FileHistory& history) const;

  // Returns the next file if there is one now. All its rows have been checked. No new file is taken
  // once the claim is not current.
  std::optional<Next> next();

 private:
  Next check(const std::string& name) const;
  std::optional<Next> check_or_leave_out(const TakenFile& file) const;
  Next take_again(const TakenFile& file);

  const TrainOptions& options_;
  const DataSchema& schema_;
  LeadClaim claim_;
  DriftCheck drift_;
  TakenFiles taken_;
  NewFiles new_files_;
  size_t given_;  // How many of the taken files have been given, in this run or before it.
  bool has_begun_next_;
};

}  // namespace flotilla::job

#pragma once

#include <functional>

#include "flotilla/fleet/job/output/lead_claim.h"
#include "flotilla/fleet/job/output/output_folder.h"
#include "flotilla/proto/job.pb.h"

namespace flotilla::job {

// The model that an unfinished job will leave, with the record of its epoch. It waits in the output
// folder's draft, where a crash at any moment leaves either the old model or the new one.
class KeptModel {
 public:
  // Takes up the model that earlier starts of the run left in its draft, if there is one. Once the
  // claim is not current, nothing is changed.
  KeptModel(const OutputFolder& draft, LeadClaim claim);

  bool exists() const { return number_ != 0; }

  // The record is empty if there is no model.
  const proto::EpochRecord& record() const { return record_; }

  // `save` writes the model and the training state into the folder that it is given. For a
  // file that it leaves out, the output folder's own is kept.
  void replace(const proto::EpochRecord& record,
               const std::function<void(const OutputFolder&)>& save);

  // Changes the record alone.
  void amend(const proto::EpochRecord& record);

  // Returns the folder with the files that `save` wrote.
  OutputFolder folder() const { return folder_for(number_); }

 private:
  OutputFolder folder_for(int64_t number) const;

  std::filesystem::path draft_;
  LeadClaim claim_;
  int64_t number_ = 0;  // The name of the model's folder in the draft. It counts from 1.
  proto::EpochRecord record_;
};

}  // namespace flotilla::job

#pragma once

#include <functional>

#include "flotilla/deploy/cli/train/output_folder.h"

namespace flotilla {

// The model that an unfinished job will leave, with the record of its epoch. It waits in the output
// folder's draft, where a crash at any moment leaves the one before or the new one.
class KeptModel {
 public:
  // If the draft has none, `adopted` is the record of the folder's own model, or null.
  KeptModel(const OutputFolder& output, const Json& adopted);

  // Null if there is none.
  const Json& record() const { return record_; }

  // `save` writes the model and the state into the folder that it is given.
  void replace(Json record, const std::function<void(const OutputFolder&)>& save);

  // Holds those of its files that the output folder has not adopted.
  OutputFolder folder() const { return folder_for(number_); }

 private:
  OutputFolder folder_for(int64_t number) const;

  std::filesystem::path draft_;
  int64_t number_ = 0;
  Json record_;
};

}  // namespace flotilla

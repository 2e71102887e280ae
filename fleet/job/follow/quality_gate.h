#pragma once

#include <deque>
#include <optional>

#include "flotilla/fleet/job/follow/row_sample.h"
#include "flotilla/trainer/scoring/scorer.h"

namespace flotilla::job {

// Decides whether a new version of a model may be published. It may not if it is clearly worse, on
// at least half of the latest samples, than a published version was. So one bad file is held back,
// and a lasting change in the data gets through. Use it from one thread at a time.
//
// A model remembers the rows that it has just been trained on, and soon forgets them again. So only
// a loss from before a sample was trained on can be the bar for later versions.
class QualityGate {
 public:
  static constexpr size_t kLatestSamples = 5;

  // Add a sample before any version that has been trained on it is judged.
  void add(RowSample sample);

  // Makes this the version that is being served, without judging it.
  void set_published(TrainedModel model) { published_ = std::move(model); }

  // Returns why the version is to be held back. Otherwise it counts as published from now on.
  std::optional<std::string> reason_to_hold(const TrainedModel& version);

 private:
  // A model's loss on each of some equal parts of a sample.
  using Losses = std::vector<double>;

  struct Reference {
    RowSample sample;
    Losses bar = {};  // It is empty until the first version is judged.
  };

  Losses first_bar(const RowSample& sample, const TrainedModel& version) const;

  std::deque<Reference> references_;
  std::optional<TrainedModel> published_;
};

}  // namespace flotilla::job

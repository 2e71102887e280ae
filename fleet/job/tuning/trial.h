// Tries one recipe out on small data, by cross-validation in this process.
#pragma once

#include "flotilla/fleet/job/tuning/held_out_rows.h"
#include "flotilla/fleet/job/tuning/recipe.h"

namespace flotilla::job {

// The rows of a search, dealt into folds. Each fold has its share of every label.
class Folds {
 public:
  // Only the first `tested` of the `count` folds are ever held out. The store must outlive this.
  Folds(const RowStore& rows, uint64_t seed, int count, int tested);

  const RowStore& store() const { return store_; }
  int tested() const { return tested_; }

  // Returns the fold's rows, or all the others, in their own order.
  std::vector<RowStore::Entry> entries(int fold, bool held_out) const;

 private:
  const RowStore& store_;
  int tested_;
  std::vector<int> fold_of_row_;
};

// What all trials of a search share. The schema is complete, and has its base calibration.
struct TrialSetting {
  const TrainOptions& options;
  DataSchema schema;
  const Folds& folds;
};

struct TrialResult {
  proto::Trial curves;

  // The rest describe the best epoch.
  int epoch = 0;
  double loss = HUGE_VAL;  // After calibration. It stays infinite if no epoch had finite logits.
  double raw_loss = HUGE_VAL;  // Before calibration.
  std::vector<Calibration> calibration = {};
  std::vector<double> logits = {};  // For the tested folds' rows, one fold after another.
  std::vector<double> row_losses = {};
};

// Returns whether `one` beats `other` by more than the luck of the held-out rows would explain.
bool is_clearly_better(const TrialResult& one, const TrialResult& other);

// Trains a model for each tested fold until their loss stops improving, or for `most_epochs`.
TrialResult run_trial(const TrialSetting& setting, const Recipe& recipe, int64_t most_epochs);

// Trains a trial's models again, to fill in the search's `contributions` and `training_means`.
void describe_models(const TrialSetting& setting, const TrialResult& trial, proto::Search& search);

}  // namespace flotilla::job

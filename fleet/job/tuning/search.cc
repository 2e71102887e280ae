#include "flotilla/fleet/job/tuning/search.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <set>

#include "flotilla/fleet/job/records/records.h"
#include "flotilla/fleet/job/tuning/candidates.h"
#include "flotilla/fleet/job/tuning/search_budget.h"
#include "flotilla/fleet/job/tuning/trial.h"
#include "flotilla/runtime/base/cancellation.h"
#include "flotilla/runtime/base/thread_team.h"
#include "flotilla/trainer/data/rows/bad_rows.h"

namespace flotilla::job {
namespace {

constexpr int kUsualMostEpochs = 30;

// Walks from the best opening recipe to better neighbours, one setting at a time. The walk ignores
// a low limit on the epochs, so a higher limit only adds to what there is to choose from.
class RecipeWalk {
 public:
  explicit RecipeWalk(const TrialSetting& setting)
      : setting_(setting),
        limit_(setting.options.epochs.value_or(kUsualMostEpochs)),
        threads_(std::clamp<int>(available_cores(), 1, kMostThreads)),
        team_(threads_) {}

  void run() {
    constexpr size_t kMostTrials = 24;
    try_all(opening_recipes(setting_.options, setting_.schema));
    // A setting is left once its neighbours are no better, and the walk ends when all have been.
    for (int setting = 0, settled = 0;
         settled < kSettingCount && trials_.size() < kMostTrials && seconds_ < kSearchSeconds;) {
      const size_t before = best_;
      try_all(neighbours_of(trials_[best_].curves.recipe(), static_cast<Setting>(setting)));
      settled = best_ == before ? settled + 1 : 0;
      if (best_ == before) setting = (setting + 1) % kSettingCount;
    }
    if (trials_[best_].epoch <= limit_) return;
    // The limit cuts the best trial short, so another may do better. One of them is a single pass.
    trials_.push_back(run_trial(setting_, usual_recipe(setting_.options, setting_.schema), 1));
    const auto loss = [&](const TrialResult& trial) { return loss_within_limit(trial.curves); };
    best_ = std::ranges::min_element(trials_, {}, loss) - trials_.begin();
    if (trials_[best_].epoch > limit_)
      trials_[best_] = run_trial(setting_, trials_[best_].curves.recipe(), limit_);
  }

  const std::vector<TrialResult>& trials() const { return trials_; }
  size_t best() const { return best_; }

 private:
  static constexpr int kMostThreads = 4;

  double loss_within_limit(const proto::Trial& curves) const {
    double least = HUGE_VAL;
    for (int epoch = 0; epoch < std::min<int64_t>(curves.holdout_losses_size(), limit_); ++epoch)
      least = std::min(least, curves.holdout_losses(epoch));
    return least;
  }

  // Skips the recipes that come to the same as an earlier one.
  void try_all(const std::vector<Recipe>& wanted) {
    std::vector<Recipe> recipes;
    for (const Recipe& one : wanted) {
      const Recipe allowed = within_options(one, setting_.options, setting_.schema);
      if (tried_.insert(allowed.SerializeAsString()).second) recipes.push_back(allowed);
    }
    if (recipes.empty()) return;
    const size_t first = trials_.size();
    trials_.resize(first + recipes.size());
    std::atomic<size_t> next = 0;
    team_.run(threads_, [&, job = Cancellation::of_this_thread()](int) {
      Cancellation::set_for_this_thread(job);
      for (size_t i = next++; i < recipes.size(); i = next++)
        trials_[first + i] =
            run_trial(setting_, recipes[i], std::max<int64_t>(limit_, kUsualMostEpochs));
    });
    const auto rows_per_epoch =
        static_cast<double>(setting_.folds.store().entries().size() * setting_.folds.tested());
    for (size_t i = first; i < trials_.size(); ++i) {
      const TrialResult& trial = trials_[i];
      log(LogLevel::kDebug, "trial {}: loss {:.5f} at epoch {}, with {}", i + 1, trial.loss,
          trial.epoch, trial.curves.recipe().ShortDebugString());
      const ModelOptions model = model_options_for(setting_.options, trial.curves.recipe());
      seconds_ += seconds_per_row(model, setting_.schema) * rows_per_epoch *
                  trial.curves.holdout_losses_size();
      if (is_clearly_better(trial, trials_[best_])) best_ = i;
    }
  }

  const TrialSetting& setting_;
  int64_t limit_;
  int threads_;
  ThreadTeam team_;
  std::set<std::string> tried_;
  std::vector<TrialResult> trials_;
  size_t best_ = 0;
  double seconds_ = 0;  // The estimated work so far.
};

// Returns by how much a loss beats the constant's, as the logarithm of a ratio of likelihoods.
double evidence_of(const Schema& schema, double loss, double constant_loss,
                   const Targets& targets) {
  const auto count = static_cast<double>(targets.labels.size());
  if (schema.label().loss() != Schema::Label::SQUARED) return count * (constant_loss - loss);
  return loss == constant_loss ? 0 : count / 2 * std::log(constant_loss / loss);
}

// Fills in all that `search` says of its best trial.
void describe_winner(const TrialSetting& setting, const TrialResult& winner,
                     proto::Search& search) {
  // The best of many trials gains a little by luck alone.
  constexpr double kLuckyEvidence = 1;
  constexpr double kClearEvidence = 5;
  const Schema& schema = SchemaAccess::of(setting.schema);
  const Folds& folds = setting.folds;
  std::vector<RowStore::Entry> entries;
  for (int fold = 0; fold < folds.tested(); ++fold)
    std::ranges::copy(folds.entries(fold, /*held_out=*/true), std::back_inserter(entries));
  const HeldOutRows rows(setting.schema, folds.store(), std::move(entries));
  Targets targets;
  rows.add_targets(targets);

  const std::vector<Calibration> constant = base_calibration(schema, 0);
  if (has_diverged(winner.raw_loss, constant_training_loss(schema)))
    fail_diverged(setting.options, winner.raw_loss, constant_training_loss(schema));
  const double evidence =
      evidence_of(schema, winner.loss, loss_of(schema, constant, winner.logits, targets), targets);
  search.set_is_constant(evidence < kLuckyEvidence && !schema.label().means().empty());
  if (!search.is_constant() && evidence < kClearEvidence) {
    log(LogLevel::kWarning,
        "training found no signal that is clearly more than luck, so its predictions stay near the "
        "base rate");
  }
  const std::vector<Calibration>& calibration =
      search.is_constant() ? constant : winner.calibration;
  for (const auto [slope, offset] : calibration) {
    search.add_slopes(slope);
    search.add_offsets(offset);
  }
  Evaluation evaluation(setting.schema);
  rows.evaluate(winner.logits, with_calibration(setting.schema, calibration), evaluation);
  if (schema.label().negative_rate() != 0)
    evaluation.set_negative_rate(schema.label().negative_rate());
  *search.mutable_holdout() = metrics_message(evaluation.metrics());
  search.set_curves(evaluation.curves().dump());
  search.set_epochs(winner.epoch);
  if (!search.is_constant()) describe_models(setting, winner, search);
}

}  // namespace

RowStore load_rows(const TrainOptions& options, const DataSchema& schema) {
  const ReadingPlan plan{SchemaAccess::of(schema)};
  RowStore store(plan);
  FileRows texts(options.data, plan);
  RowParser parser(plan);
  BadRows bad_rows(options.max_bad_rows, /*is_quiet=*/true);
  Row row;
  while (const std::optional<RawRow> text = texts.next()) {
    if (bad_rows.parse(parser, *text, row)) store.add(std::ssize(store.entries()), row);
  }
  return store;
}

proto::Search search_for_recipe(const TrainOptions& options, const DataSchema& schema) {
  const RowStore rows = load_rows(options, schema);
  const auto [count, tested] = fold_counts_for(options, std::ssize(rows.entries()));
  const Folds folds(rows, options.seed, count, tested);
  const TrialSetting setting{options, schema, folds};
  log(LogLevel::kInfo,
      "the data is small, so settings are tried out on its {} rows; --epochs 1 skips that",
      with_commas(static_cast<double>(rows.entries().size())));
  RecipeWalk walk(setting);
  walk.run();

  proto::Search search;
  for (const TrialResult& trial : walk.trials()) *search.add_trials() = trial.curves;
  search.set_best_trial(static_cast<int>(walk.best()));
  search.set_folds(tested);
  describe_winner(setting, walk.trials()[walk.best()], search);
  log(LogLevel::kInfo, "the best of {} trials has holdout {} after epoch {}", search.trials_size(),
      metrics_text(metrics_from(search.holdout())), search.epochs());
  return search;
}

void fail_diverged(const TrainOptions& options, double loss, double constant_loss) {
  fail(ErrorCode::kBadData,
       "training diverged: its loss is {:.4g}, where always predicting the base rate has {:.4g}; "
       "the learning rate was {:g}, so try a lower --learning-rate{}",
       loss, constant_loss, learning_rate_for(options),
       options.learning_rate ? ", or leave that option out" : "");
}

}  // namespace flotilla::job

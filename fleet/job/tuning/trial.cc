#include "flotilla/fleet/job/tuning/trial.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>

#include "flotilla/ops/passes/merge_lookups.h"
#include "flotilla/runtime/base/cancellation.h"
#include "flotilla/trainer/data/rows/batch_builder.h"
#include "flotilla/trainer/data/rows/shuffle_order.h"

namespace flotilla::job {
namespace {

// One model that trains on all folds but one. It takes the steps that the job would take in a lone
// process. Only the thread that made it may use it.
class FoldModel {
 public:
  FoldModel(const TrialSetting& setting, const DataSchema& schema, const Recipe& recipe, int fold)
      : setting_(setting),
        recipe_(recipe),
        plan_{SchemaAccess::of(schema)},
        objective_feed_(schema),
        training_(setting.folds.entries(fold, /*held_out=*/false)),
        held_out_(schema, setting.folds.store(), setting.folds.entries(fold, /*held_out=*/true)),
        fold_(fold),
        model_(build(schema)),
        repeating_(without_sightings(main_)) {}

  const HeldOutRows& held_out() const { return held_out_; }

  // Returns the mean training loss.
  double train_epoch() {
    const TrainOptions& options = setting_.options;
    if (!options.no_shuffle) shuffle(training_, Random(options.seed).fork(fold_).fork(epochs_));
    const Program& program = epochs_++ == 0 ? main_ : repeating_;
    const int64_t batch_size = batch_size_for(options, recipe_, 1);
    const auto total = static_cast<double>(training_.size());
    const std::shared_ptr<const Cancellation> job = Cancellation::of_this_thread();
    BatchBuilder builder(plan_);
    Row row;
    double loss_sum = 0;
    for (int64_t done = 0; done < std::ssize(training_);) {
      setting_.folds.store().unpack(training_[done++], row);
      builder.add(row);
      if (builder.rows() < batch_size && done < std::ssize(training_)) continue;
      if (job) job->check();
      Batch batch = builder.take();
      const double middle = static_cast<double>(done) - static_cast<double>(batch.rows) / 2;
      objective_feed_.complete(batch, step_factor_for(recipe_, middle / total));
      loss_sum += executor_.run(program, batch.feed, {model_.objective.loss}).front().item() *
                  static_cast<double>(batch.rows);
    }
    return loss_sum / total;
  }

  Forward forward() {
    return [this](const Feed& feed) {
      return executor_.run(testing_, feed, {model_.network.logits}).front();
    };
  }

 private:
  TrainingModel build(const DataSchema& schema) {
    const PrivateDefaults defaults;
    TrainingModel model = build_training_model(schema, setting_.options, recipe_, 1);
    main_ = default_main_program();
    testing_ = main_.clone(/*for_test=*/true);
    optimizer_for(setting_.options, recipe_, 1).minimize(model.objective.minimized);
    executor_.run(default_startup_program());
    return model;
  }

  const TrialSetting& setting_;
  Recipe recipe_;
  ReadingPlan plan_;
  ObjectiveFeed objective_feed_;
  std::vector<RowStore::Entry> training_;
  HeldOutRows held_out_;
  int fold_;
  int epochs_ = 0;
  Executor executor_{CPUPlace(), Scope()};
  Program main_;
  Program testing_;
  TrainingModel model_;
  Program repeating_;
};

// Returns whether the last epochs have gained next to nothing.
bool has_stalled(const proto::Trial& curves) {
  constexpr int kPatience = 2;
  constexpr double kLeastGain = 0.001;
  const auto& losses = curves.holdout_losses();
  if (losses.size() <= kPatience) return false;
  const double before = *std::min_element(losses.begin(), losses.end() - kPatience);
  return *std::min_element(losses.end() - kPatience, losses.end()) > before * (1 - kLeastGain);
}

}  // namespace

Folds::Folds(const RowStore& rows, uint64_t seed, int count, int tested)
    : store_(rows), tested_(tested), fold_of_row_(rows.entries().size()) {
  std::vector<std::pair<double, size_t>> order;
  Row row;
  for (const RowStore::Entry& entry : rows.entries()) {
    rows.unpack(entry, row);
    order.emplace_back(row.label, order.size());
  }
  shuffle(order, Random(seed));
  std::ranges::stable_sort(order, {}, &std::pair<double, size_t>::first);
  for (size_t i = 0; i < order.size(); ++i)
    fold_of_row_[order[i].second] = static_cast<int>(i % count);
}

std::vector<RowStore::Entry> Folds::entries(int fold, bool held_out) const {
  std::vector<RowStore::Entry> chosen;
  for (size_t row = 0; row < fold_of_row_.size(); ++row) {
    if ((fold_of_row_[row] == fold) == held_out) chosen.push_back(store_.entries()[row]);
  }
  return chosen;
}

bool is_clearly_better(const TrialResult& one, const TrialResult& other) {
  constexpr double kStandardErrors = 1.5;
  constexpr double kLeastGain = 0.0005;
  if (one.epoch == 0 || other.epoch == 0) return one.epoch != 0;
  const double gain = other.loss - one.loss;
  const double mean = gain / static_cast<double>(one.row_losses.size());
  double variance = 0;
  for (size_t row = 0; row < one.row_losses.size(); ++row)
    variance += std::pow(other.row_losses[row] - one.row_losses[row] - mean, 2);
  return gain > std::max(kStandardErrors * std::sqrt(variance), kLeastGain * other.loss);
}

TrialResult run_trial(const TrialSetting& setting, const Recipe& recipe, int64_t most_epochs) {
  const DataSchema schema = with_buckets_of(recipe, setting.schema);
  const Schema& stored = SchemaAccess::of(schema);
  std::deque<FoldModel> models;
  Targets targets;
  for (int fold = 0; fold < setting.folds.tested(); ++fold)
    models.emplace_back(setting, schema, recipe, fold).held_out().add_targets(targets);

  TrialResult result{};
  *result.curves.mutable_recipe() = recipe;
  for (int epoch = 1; epoch <= most_epochs && !has_stalled(result.curves); ++epoch) {
    double training_loss = 0;
    std::vector<double> logits;
    for (FoldModel& model : models) {
      training_loss += model.train_epoch() / static_cast<double>(models.size());
      model.held_out().add_logits(model.forward(), logits);
    }
    std::vector<Calibration> calibration = fit_calibration(stored, logits, targets);
    const double loss = loss_of(stored, calibration, logits, targets);
    if (!std::isfinite(loss) || !std::isfinite(training_loss)) break;
    result.curves.add_training_losses(training_loss);
    result.curves.add_holdout_losses(loss);
    if (loss >= result.loss) continue;
    result.epoch = epoch;
    result.loss = loss;
    result.raw_loss = loss_of(stored, base_calibration(stored, 1), logits, targets);
    result.row_losses = row_losses(stored, calibration, logits, targets);
    result.calibration = std::move(calibration);
    result.logits = std::move(logits);
  }
  return result;
}

void describe_models(const TrialSetting& setting, const TrialResult& trial, proto::Search& search) {
  const DataSchema schema = with_buckets_of(trial.curves.recipe(), setting.schema);
  const Folds& folds = setting.folds;
  std::vector<double> logits;
  Targets targets;
  for (int fold = 0; fold < folds.tested(); ++fold) {
    FoldModel model(setting, schema, trial.curves.recipe(), fold);
    for (int epoch = 0; epoch < trial.epoch; ++epoch) model.train_epoch();
    if (fold == 0) {
      const std::vector<proto::Contribution> contributions = model.held_out().contributions(
          model.forward(), with_calibration(schema, trial.calibration));
      search.mutable_contributions()->Add(contributions.begin(), contributions.end());
    }
    if (schema.loss() == Loss::kSoftmax) return;
    const HeldOutRows own(schema, folds.store(), folds.entries(fold, /*held_out=*/false));
    own.add_logits(model.forward(), logits);
    own.add_targets(targets);
  }
  for (const double mean :
       mean_predictions(SchemaAccess::of(schema), trial.calibration, logits, targets))
    search.add_training_means(mean);
}

}  // namespace flotilla::job

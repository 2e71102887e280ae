#include "flotilla/fleet/job/train/holdout_watch.h"

#include <numeric>

#include "flotilla/fleet/job/train/settings.h"

namespace flotilla::job {

Forward forward_of(const ReadyModel& model, const TrainOptions& options) {
  const std::vector<Place> places = places_for(options);
  const auto executor =
      std::make_shared<Executor>(places.empty() ? Place(CPUPlace()) : places.front());
  return [executor, testing = model.logits.program().clone(/*for_test=*/true),
          logits = model.logits](const Feed& feed) {
    return executor->run(testing, feed, {logits}).front();
  };
}

HoldoutWatch::HoldoutWatch(const TrainOptions& options, const DataSchema& schema,
                           const ReadyModel& model, const JobData& data)
    : schema_(schema),
      // One poor day must not throw away what earlier ones have learnt.
      may_fall_back_(options.init_from.empty() &&
                     !SchemaAccess::of(schema).label().means().empty()),
      forward_(forward_of(model, options)),
      data_(data) {}

const HeldOutRows& HoldoutWatch::rows() {
  if (rows_) return *rows_;
  const RowStore& store = data_.held_out_rows();
  rows_.emplace(schema_, store, store.entries()).add_targets(targets_);
  return *rows_;
}

std::optional<double> HoldoutWatch::own_loss() {
  if (rows().size() == 0) return std::nullopt;
  const Schema& stored = SchemaAccess::of(schema_);
  return loss_of(stored, calibrations_in(stored), logits(), targets_);
}

HoldoutWatch::Verdict HoldoutWatch::judge(TrainerGroup& trainers) {
  const Schema& stored = SchemaAccess::of(schema_);
  const std::vector<double> own = logits();
  const std::vector<Calibration> constant = base_calibration(stored, 0);
  const double weight = std::reduce(targets_.weights.begin(), targets_.weights.end());
  const Tensor sums = Tensor::from<double>(
      {3}, {weight, weight * loss_of(stored, calibrations_in(stored), own, targets_),
            weight * loss_of(stored, constant, own, targets_)});
  double all_weights = 0;
  double loss_sum = 0;
  double constant_sum = 0;
  for (const Tensor& given : trainers.all_gather(sums)) {
    const std::vector<double> values = given.to_vector<double>();
    all_weights += values.at(0);
    loss_sum += values.at(1);
    constant_sum += values.at(2);
  }

  const bool is_constant = may_fall_back_ && all_weights != 0 && loss_sum >= constant_sum;
  Evaluation evaluation(schema_);
  rows().evaluate(own, is_constant ? with_calibration(schema_, constant) : schema_, evaluation);
  evaluation.gather(trainers);
  if (stored.label().negative_rate() != 0)
    evaluation.set_negative_rate(stored.label().negative_rate());
  return {evaluation.metrics(), evaluation.curves(), all_weights == 0 ? 0 : loss_sum / all_weights,
          is_constant};
}

std::vector<double> HoldoutWatch::logits() {
  std::vector<double> all;
  rows().add_logits(forward_, all);
  return all;
}

}  // namespace flotilla::job

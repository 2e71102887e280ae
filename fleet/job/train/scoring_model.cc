#include "flotilla/fleet/job/train/scoring_model.h"

#include "flotilla/fleet/job/train/agreement.h"
#include "flotilla/fleet/job/train/holdout_watch.h"
#include "flotilla/fleet/job/train/settings.h"
#include "flotilla/fleet/job/tuning/held_out_rows.h"
#include "flotilla/fleet/job/tuning/search.h"
#include "flotilla/pserver/snapshot/value_loader.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/trainer/persistables.h"
#include "flotilla/trainer/scoring/scorer.h"
#include "flotilla/trainer/train_from_dataset.h"

namespace flotilla::job {
namespace {

DataSchema with_calibration_of(const proto::Search& search, const DataSchema& schema) {
  std::vector<Calibration> calibration;
  for (int output = 0; output < std::min(search.slopes_size(), search.offsets_size()); ++output)
    calibration.push_back({search.slopes(output), search.offsets(output)});
  return calibration.empty() ? schema : with_calibration(schema, calibration);
}

std::vector<double> numbers_of(const Tensor& tensor) {
  std::vector<double> numbers;
  with_any_type(tensor.dtype(), [&]<typename T>(T) {
    std::ranges::copy(tensor.values<T>(), std::back_inserter(numbers));
  });
  return numbers;
}

}  // namespace

ScoringModel::ScoringModel(const TrainerJob& job, const DataSchema& schema, Fleet& fleet)
    : options_(job.options),
      network_(job.model.network),
      search_(job.plan.search()),
      fleet_(fleet),
      learnt_(add_output(with_calibration_of(job.plan.search(), schema))),
      constant_(
          add_output(with_calibration(schema, base_calibration(SchemaAccess::of(schema), 0)))) {}

ScoringModel::Output ScoringModel::add_output(const DataSchema& schema) const {
  return {schema, add_prediction(network_, schema)};
}

const ScoringModel::Output& ScoringModel::output_for(const proto::EpochRecord& record) {
  if (record.is_constant()) return constant_;
  if (record.offsets().empty()) return learnt_;
  if (!final_) {
    proto::Search search = search_;
    *search.mutable_offsets() = record.offsets();
    final_ = add_output(with_calibration_of(search, learnt_.schema));
  }
  return *final_;
}

void ScoringModel::set_offsets(proto::EpochRecord& record) {
  const std::vector<double> means(search_.training_means().begin(), search_.training_means().end());
  if (means.empty()) return;
  Json offsets = Json::array();
  if (fleet_.is_first_worker()) {
    const RowStore store = load_rows(options_, learnt_.schema);
    const HeldOutRows rows(learnt_.schema, store, store.entries());
    std::vector<double> logits;
    Targets targets;
    rows.add_logits(forward_of(network_, options_), logits);
    rows.add_targets(targets);
    const Schema& schema = SchemaAccess::of(learnt_.schema);
    for (const Calibration& output :
         with_means(schema, calibrations_in(schema), means, logits, targets))
      offsets.push_back(output.offset);
  }
  const std::vector<Json> all = gather_json(offsets, fleet_);
  for (const Json& offset : all.front()) record.add_offsets(offset.get<double>());
}

Evaluation ScoringModel::evaluate(JobData& data, const proto::EpochRecord& record,
                                  const std::function<void()>& on_step) {
  const Output& output = output_for(record);
  Evaluation evaluation(output.schema);
  const auto add_batch = [&](const PassStep& step) {
    const std::vector<double> labels = numbers_of(step.batch.feed.at(kLabelFeed));
    const std::vector<double> weights = numbers_of(step.batch.feed.at(kWeightFeed));
    const size_t width = labels.size() / weights.size();
    const std::vector<Prediction> predictions = predictions_in(step.fetched.front(), output.schema);
    Row row;
    for (size_t i = 0; i < predictions.size(); ++i) {
      const std::span<const double> own = std::span(labels).subspan(i * width, width);
      row.label = own.front();
      row.later_labels.assign(own.begin() + 1, own.end());
      row.weight = weights[i];
      evaluation.add(predictions[i], row);
    }
    on_step();
  };
  infer_from_dataset(output.prediction.program(), data.dataset(),
                     {.fetch_list = {output.prediction},
                      .fetch_handler = add_batch,
                      .thread = options_.threads,
                      .barrier = false,
                      .places = places_for(options_)});
  evaluation.gather(fleet_);
  const double negative_rate = evaluation.likely_negative_rate();
  evaluation.set_negative_rate(negative_rate);
  if (!std::exchange(has_logged_negative_rate_, true))
    log_negative_rate(output.schema, negative_rate, options_.follow ? "--data" : "--eval-data");
  return evaluation;
}

proto::ModelRecord::Manifest ScoringModel::manifest() const {
  return model_manifest(network_.inputs, {learnt_.prediction},
                        {{kSchemaKey, learnt_.schema.serialize()}});
}

OutputWriter::Model ScoringModel::for_writer() {
  const auto save = [this](const OutputFolder& folder, const proto::EpochRecord& record) {
    const auto& [schema, prediction] = output_for(record);
    fleet_.save_inference_model(folder.model_path(), network_.inputs, {prediction},
                                {.metadata = {{kSchemaKey, schema.serialize()}}});
    fleet_.save_persistables(folder.state_path());
  };
  const auto remake = [this](const OutputFolder& from, const OutputFolder& to,
                             const proto::EpochRecord& record) {
    const auto& [schema, prediction] = output_for(record);
    const Program forward = prediction.program().clone(/*for_test=*/true);
    const Scope scope;
    create_empty_tables(global_block_of(forward), scope);
    load_persistables(from.state_path(), forward, scope);
    save_inference_model(to.model_path(), network_.inputs, {prediction},
                         {.scope = scope, .metadata = {{kSchemaKey, schema.serialize()}}});
  };
  const auto score = [this](const OutputFolder& folder) -> std::optional<Metrics> {
    if (options_.data_sharded && fleet_.worker_num() > 1) return std::nullopt;
    return job::evaluate(eval_options_for(options_, folder.model_path()));
  };
  return {save, remake, score};
}

}  // namespace flotilla::job

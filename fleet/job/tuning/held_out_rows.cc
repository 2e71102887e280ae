#include "flotilla/fleet/job/tuning/held_out_rows.h"

#include <algorithm>
#include <cmath>

#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/trainer/data/rows/batch_builder.h"
#include "flotilla/trainer/data/rows/shuffle_order.h"

namespace flotilla::job {
namespace {

void append_logits(const Forward& forward, const std::vector<Feed>& feeds,
                   std::vector<double>& logits) {
  for (const Feed& feed : feeds) {
    const Tensor own = forward(feed);
    with_float_type(own.dtype(), [&]<typename T>(T) {
      std::ranges::copy(own.values<T>(), std::back_inserter(logits));
    });
  }
}

void take_column(const Schema& schema, int column, const Row& from, Row& to) {
  int first_number = 0;
  for (int c = 0; c < column; ++c)
    first_number += schema.columns(c).role() == Column::NUMBERS ? schema.columns(c).width() : 0;
  if (schema.columns(column).role() == Column::NUMBERS) {
    std::copy_n(from.numbers.begin() + first_number, schema.columns(column).width(),
                to.numbers.begin() + first_number);
  }
  const auto is_of_column = [&](const Row::Feature& feature) { return feature.column == column; };
  std::erase_if(to.features, is_of_column);
  std::ranges::copy_if(from.features, std::back_inserter(to.features), is_of_column);
}

}  // namespace

DataSchema with_calibration(const DataSchema& schema, const std::vector<Calibration>& calibration) {
  Schema changed = SchemaAccess::of(schema);
  // Very many classes have no means, and their saved model has no op for each.
  if (!changed.label().means().empty()) set_calibrations(calibration, changed);
  return SchemaAccess::make(std::move(changed));
}

HeldOutRows::HeldOutRows(const DataSchema& schema, const RowStore& store,
                         std::vector<RowStore::Entry> entries)
    : plan_{SchemaAccess::of(schema), /*labelled=*/false},
      store_(store),
      entries_(std::move(entries)),
      feeds_(feeds_of(entries_)) {}

void HeldOutRows::add_targets(Targets& targets) const {
  Row row;
  for (const RowStore::Entry& entry : entries_) {
    store_.unpack(entry, row);
    targets.labels.push_back(row.label);
    targets.labels.insert(targets.labels.end(), row.later_labels.begin(), row.later_labels.end());
    targets.weights.push_back(row.weight);
  }
}

void HeldOutRows::add_logits(const Forward& forward, std::vector<double>& logits) const {
  append_logits(forward, feeds_, logits);
}

void HeldOutRows::evaluate(std::span<const double> logits, const DataSchema& calibrated,
                           Evaluation& evaluation) const {
  const std::vector<Calibration> calibration = calibrations_in(SchemaAccess::of(calibrated));
  const std::vector<std::string> classes = calibrated.classes();
  std::vector<Schema::Scaling> scalings;
  for (int output = 0; calibrated.loss() == Loss::kSquared && output < std::ssize(calibration);
       ++output)
    scalings.push_back(label_rules(plan_.schema, output).scaling());
  Row row;
  Prediction prediction{.probabilities = std::vector<double>(calibration.size())};
  std::vector<double>& outputs = prediction.probabilities;
  for (const RowStore::Entry& entry : entries_) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      outputs[i] = calibration[i].slope * logits[i] + calibration[i].offset;
      if (calibrated.loss() == Loss::kLogistic) outputs[i] = 1 / (1 + std::exp(-outputs[i]));
      if (!scalings.empty()) outputs[i] = outputs[i] * scalings[i].deviation() + scalings[i].mean();
    }
    logits = logits.subspan(outputs.size());
    if (!classes.empty()) {
      const auto likeliest = std::ranges::max_element(outputs);
      prediction.label = classes[likeliest - outputs.begin()];
      const double highest = *likeliest;
      double sum = 0;
      for (double& output : outputs) sum += output = std::exp(output - highest);
      for (double& output : outputs) output /= sum;
    }
    prediction.value = outputs.front();
    store_.unpack(entry, row);
    evaluation.add(prediction, row);
  }
}

std::vector<proto::Contribution> HeldOutRows::contributions(const Forward& forward,
                                                            const DataSchema& calibrated) const {
  constexpr int64_t kMostScoredRows = 80'000;
  constexpr int64_t kMostColumns = 200;
  std::vector<int> columns;
  for (int c = 0; c < plan_.schema.columns_size(); ++c) {
    if (plan_.schema.columns(c).role() > Column::LABEL) columns.push_back(c);
  }
  if (columns.empty() || std::ssize(columns) > kMostColumns || entries_.size() < 2) return {};
  std::vector<RowStore::Entry> entries = entries_;
  shuffle(entries, Random(0));
  entries.resize(std::min(size(), kMostScoredRows / std::ssize(columns)));
  const HeldOutRows sample(SchemaAccess::make(plan_.schema), store_, std::move(entries));
  const double negative_rate = SchemaAccess::of(calibrated).label().negative_rate();
  const auto loss_with = [&](const std::vector<Feed>& feeds) {
    std::vector<double> logits;
    append_logits(forward, feeds, logits);
    Evaluation evaluation(calibrated);
    sample.evaluate(logits, calibrated, evaluation);
    if (negative_rate != 0) evaluation.set_negative_rate(negative_rate);
    return MainMetric(evaluation.metrics()).value;
  };
  const double whole = loss_with(sample.feeds_);
  std::vector<proto::Contribution> all;
  for (const int column : columns) {
    proto::Contribution& contribution = all.emplace_back();
    contribution.set_column(plan_.schema.columns(column).name());
    contribution.set_loss_increase(loss_with(feeds_of(sample.entries_, column)) - whole);
  }
  std::ranges::stable_sort(all, std::greater(), &proto::Contribution::loss_increase);
  return all;
}

std::vector<Feed> HeldOutRows::feeds_of(std::span<const RowStore::Entry> entries,
                                        std::optional<int> shuffled) const {
  constexpr int64_t kBatchRows = 512;
  std::vector<Feed> feeds;
  BatchBuilder builder(plan_);
  Row row;
  Row other;
  for (size_t i = 0; i < entries.size(); ++i) {
    store_.unpack(entries[i], row);
    if (shuffled) {
      store_.unpack(entries[(i + 1) % entries.size()], other);
      take_column(plan_.schema, *shuffled, other, row);
    }
    builder.add(row);
    if (builder.rows() == kBatchRows || i + 1 == entries.size())
      feeds.push_back(builder.take().feed);
  }
  return feeds;
}

}  // namespace flotilla::job

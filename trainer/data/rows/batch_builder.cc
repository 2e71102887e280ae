#include "flotilla/trainer/data/rows/batch_builder.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

// Scaled numbers are clipped to this many deviations, so that one outlier cannot ruin a model.
constexpr double kMaxDeviations = 10;

Tensor tensor_from(const std::vector<double>& values, DataType dtype, const Shape& shape) {
  Tensor tensor;
  with_any_type(dtype,
                [&]<typename T>(T) { std::ranges::copy(values, overwrite<T>(tensor, shape)); });
  return tensor;
}

// Returns 0, 1, ..., count - 1.
std::vector<int64_t> consecutive_offsets(int64_t count) {
  std::vector<int64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

}  // namespace

double cached_signed_log(double x) {
  constexpr int kCounts = 1024;
  static const std::array<double, kCounts> logs = [] {
    std::array<double, kCounts> all = {};
    for (int count = 0; count < kCounts; ++count) all[count] = signed_log(count);
    return all;
  }();
  const bool is_small_count = x >= 0 && x < kCounts && x == static_cast<int>(x);
  return is_small_count ? logs[static_cast<int>(x)] : signed_log(x);
}

// A missing value counts as the mean.
double BatchBuilder::Scaling::operator()(double x) const {
  return std::isnan(x) ? 0 : std::clamp((x - mean) / deviation, -kMaxDeviations, kMaxDeviations);
}

BatchBuilder::BatchBuilder(const ReadingPlan& plan)
    : dtype_(parse_dtype(plan.schema.dtype())),
      derived_ids_(plan.schema),
      crosses_(plan.schema.crosses_size()),
      has_buckets_(plan.schema.has_buckets()),
      feeds_weights_(plan.labelled && has_weights(plan.schema)),
      label_count_(std::ssize(label_columns(plan.schema))) {
  if (plan.labelled && label_column(plan.schema))
    label_dtype_ = plan.schema.label().loss() == Schema::Label::SOFTMAX ? kInt64 : dtype_;
  size_t first_number = 0;
  for (const Column& column : plan.schema.columns()) {
    slot_of_column_.push_back(slots_.size());
    if (is_slot(column)) slots_.push_back(slot_for(column));
    if (column.role() != Column::NUMBERS) continue;
    for (const Schema::Rescaling& scaling : scalings_of(column)) {
      for (int i = 0; i < column.width(); ++i) {
        dense_[scaling.generation()].scalings.push_back(
            {{scaling.plain(i).mean(), scaling.plain(i).deviation()},
             {scaling.logs(i).mean(), scaling.logs(i).deviation()},
             first_number + i});
      }
    }
    first_number += column.width();
  }
  for (const Schema::Cross& cross : plan.schema.crosses())
    slots_.push_back({cross_feed(plan.schema, cross)});
  if (has_buckets_) slots_.push_back({kBucketsFeed});
}

void BatchBuilder::add(const Row& row) {
  weights_.push_back(row.weight);
  labels_.push_back(row.label);
  labels_.insert(labels_.end(), row.later_labels.begin(), row.later_labels.end());
  for (auto& [generation, dense] : dense_) {
    dense.values.resize(dense.values.size() + 2 * dense.scalings.size());
    double* next = dense.values.data() + dense.values.size() - 2 * dense.scalings.size();
    for (const NumberScaling& scaling : dense.scalings) {
      *next++ = scaling.plain(row.numbers[scaling.number]);
      *next++ = scaling.logs(cached_signed_log(row.numbers[scaling.number]));
    }
  }
  for (const Row::Feature& feature : row.features) {
    Slot& slot = slots_.at(slot_of_column_.at(feature.column));
    if (!slot.ids_feed.empty()) slot.ids.push_back(feature.id);
    if (!slot.values_feed.empty()) {
      slot.values.push_back(slot.value_sizes ? slot.value_sizes->scaled(feature.id, feature.value)
                                             : feature.value);
    }
    ++slot.size;
  }
  const std::span<Slot> derived = std::span(slots_).last(crosses_ + (has_buckets_ ? 1 : 0));
  for (int cross = 0; cross < crosses_; ++cross)
    derived_ids_.append_cross(cross, row, derived[cross].ids);
  if (has_buckets_) derived_ids_.append_buckets(row, derived.back().ids);
  for (Slot& slot : derived) slot.size = std::ssize(slot.ids);
  const int64_t count = rows();
  for (Slot& slot : slots_) {
    if (slot.offsets.empty() && slot.size == count) continue;
    if (slot.offsets.empty()) slot.offsets = consecutive_offsets(count);
    slot.offsets.push_back(slot.size);
  }
}

Batch BatchBuilder::take() {
  Batch batch{.rows = rows()};
  if (label_dtype_)
    batch.feed[kLabelFeed] = tensor_from(labels_, *label_dtype_, {batch.rows, label_count_});
  if (feeds_weights_) batch.feed[kWeightFeed] = tensor_from(weights_, dtype_, {batch.rows, 1});
  for (auto& [generation, dense] : dense_) {
    batch.feed[dense_feed(generation)] =
        tensor_from(dense.values, dtype_, {batch.rows, 2 * std::ssize(dense.scalings)});
    dense.values.clear();
  }
  // The slots that have one value in every row share this tensor's offsets.
  Tensor one_per_row;
  for (Slot& slot : slots_) {
    Shape shape = {slot.size, 1};
    if (!slot.fixed_shape.empty()) {
      shape = slot.fixed_shape;
      shape.front() = batch.rows;
      if (element_count(shape) != slot.size)
        fail(ErrorCode::kBadData, "a slot's values do not fill its variable");
    }
    const auto feed = [&](const std::string& name, Tensor tensor) {
      if (slot.fixed_shape.empty() && !slot.offsets.empty()) {
        tensor.set_offsets(slot.offsets);
      } else if (slot.fixed_shape.empty()) {
        if (!one_per_row.defined()) {
          one_per_row = tensor;
          one_per_row.set_offsets(consecutive_offsets(batch.rows + 1));
        }
        share_offsets(tensor, one_per_row);
      }
      batch.feed[name] = std::move(tensor);
    };
    if (!slot.ids_feed.empty()) feed(slot.ids_feed, Tensor::from(shape, slot.ids));
    if (!slot.values_feed.empty())
      feed(slot.values_feed, tensor_from(slot.values, slot.dtype, shape));
    slot.ids.clear();
    slot.values.clear();
    slot.size = 0;
    slot.offsets.clear();
  }
  weights_.clear();
  labels_.clear();
  return batch;
}

BatchBuilder::Slot BatchBuilder::slot_for(const Column& column) const {
  if (column.role() != Column::VARIABLE) {
    Slot slot{ids_feed(column), column.role() == Column::WEIGHTED_IDS ? values_feed(column) : "",
              dtype_};
    if (column.has_value_sizes()) slot.value_sizes.emplace(column.value_sizes());
    return slot;
  }
  Slot slot{.dtype = parse_dtype(column.dtype())};
  (slot.dtype == kInt64 ? slot.ids_feed : slot.values_feed) = column.name();
  if (column.width() == 0) return slot;
  slot.fixed_shape = {kUnknownDim};
  slot.fixed_shape.insert(slot.fixed_shape.end(), column.shape().begin(), column.shape().end());
  return slot;
}

}  // namespace flotilla

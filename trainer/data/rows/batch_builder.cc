#include "flotilla/trainer/data/rows/batch_builder.h"

#include <algorithm>

#include "flotilla/runtime/tensor_access.h"

namespace flotilla {
namespace {

// In deviations. It keeps one wild value from undoing a model.
constexpr double kFarthest = 10;

Tensor tensor_from(const std::vector<double>& values, DataType dtype, const Shape& shape) {
  Tensor tensor;
  with_any_type(dtype,
                [&]<typename T>(T) { std::ranges::copy(values, overwrite<T>(tensor, shape)); });
  return tensor;
}

}  // namespace

// A missing value counts as the mean.
double BatchBuilder::Scaling::operator()(double x) const {
  return std::isnan(x) ? 0 : std::clamp((x - mean) / deviation, -kFarthest, kFarthest);
}

BatchBuilder::BatchBuilder(const ReadingPlan& plan) : dtype_(parse_dtype(plan.schema.dtype())) {
  if (plan.labelled && label_column(plan.schema))
    label_dtype_ = plan.schema.label().loss() == Schema::Label::SOFTMAX ? kInt64 : dtype_;
  for (const Column& column : plan.schema.columns()) {
    slot_of_column_.push_back(slots_.size());
    if (is_slot(column)) slots_.push_back(slot_for(column));
    for (int i = 0; column.role() == Column::NUMBERS && i < column.width(); ++i) {
      scalings_.push_back({{column.plain(i).mean(), column.plain(i).deviation()},
                           {column.logs(i).mean(), column.logs(i).deviation()}});
    }
  }
}

void BatchBuilder::add(const Row& row) {
  labels_.push_back(row.label);
  for (size_t i = 0; i < scalings_.size(); ++i) {
    dense_.push_back(scalings_[i].first(row.numbers[i]));
    dense_.push_back(scalings_[i].second(signed_log(row.numbers[i])));
  }
  for (const Row::Feature& feature : row.features) {
    Slot& slot = slots_.at(slot_of_column_.at(feature.column));
    if (!slot.ids_feed.empty()) slot.ids.push_back(feature.id);
    if (!slot.values_feed.empty()) slot.values.push_back(feature.value);
    ++slot.size;
  }
  for (Slot& slot : slots_) slot.offsets.push_back(slot.size);
}

Batch BatchBuilder::take() {
  Batch batch{.rows = rows()};
  if (label_dtype_) batch.feed[kLabelFeed] = tensor_from(labels_, *label_dtype_, {batch.rows, 1});
  if (!scalings_.empty())
    batch.feed[kDenseFeed] = tensor_from(dense_, dtype_, {batch.rows, 2 * std::ssize(scalings_)});
  for (Slot& slot : slots_) {
    Shape shape = {slot.size, 1};
    if (!slot.fixed_shape.empty()) {
      (shape = slot.fixed_shape).front() = batch.rows;
      slot.offsets.clear();
      if (element_count(shape) != slot.size)
        fail(ErrorCode::kBadData, "a slot's values do not fill its variable");
    }
    if (!slot.ids_feed.empty())
      batch.feed[slot.ids_feed] = Tensor::from(shape, slot.ids, slot.offsets);
    if (!slot.values_feed.empty())
      (batch.feed[slot.values_feed] = tensor_from(slot.values, slot.dtype, shape))
          .set_offsets(slot.offsets);
    slot.ids.clear();
    slot.values.clear();
    slot.size = 0;
    slot.offsets.assign(1, 0);
  }
  labels_.clear();
  dense_.clear();
  return batch;
}

BatchBuilder::Slot BatchBuilder::slot_for(const Column& column) const {
  if (column.role() != Column::VARIABLE)
    return {ids_feed(column), column.role() == Column::WEIGHTED_IDS ? values_feed(column) : "",
            dtype_};
  Slot slot{.dtype = parse_dtype(column.dtype())};
  (slot.dtype == kInt64 ? slot.ids_feed : slot.values_feed) = column.name();
  if (column.width() == 0) return slot;
  slot.fixed_shape = {kUnknownDim};
  slot.fixed_shape.insert(slot.fixed_shape.end(), column.shape().begin(), column.shape().end());
  return slot;
}

}  // namespace flotilla

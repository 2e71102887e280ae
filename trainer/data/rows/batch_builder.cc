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
  dense_.resize(dense_.size() + 2 * scalings_.size());
  double* dense = dense_.data() + dense_.size() - 2 * scalings_.size();
  for (size_t i = 0; i < scalings_.size(); ++i) {
    *dense++ = scalings_[i].plain(row.numbers[i]);
    *dense++ = scalings_[i].logs(cached_signed_log(row.numbers[i]));
  }
  for (const Row::Feature& feature : row.features) {
    Slot& slot = slots_.at(slot_of_column_.at(feature.column));
    if (!slot.ids_feed.empty()) slot.ids.push_back(feature.id);
    if (!slot.values_feed.empty()) slot.values.push_back(feature.value);
    ++slot.size;
  }
  const int64_t count = rows();
  for (Slot& slot : slots_) {
    if (slot.offsets.empty() && slot.size == count) continue;
    if (slot.offsets.empty()) slot.offsets = consecutive_offsets(count);
    slot.offsets.push_back(slot.size);
  }
}

Batch BatchBuilder::take() {
  Batch batch{.rows = rows()};
  if (label_dtype_) batch.feed[kLabelFeed] = tensor_from(labels_, *label_dtype_, {batch.rows, 1});
  if (!scalings_.empty())
    batch.feed[kDenseFeed] = tensor_from(dense_, dtype_, {batch.rows, 2 * std::ssize(scalings_)});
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

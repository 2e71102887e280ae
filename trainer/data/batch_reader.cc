#include "flotilla/trainer/data/batch_reader.h"

#include <algorithm>

#include "flotilla/runtime/tensor_access.h"

namespace flotilla {

BatchReader::BatchReader(LineSource& lines, BatchOptions options)
    : lines_(lines),
      options_(std::move(options)),
      format_(make_format(options_.format)),
      schema_(format_->schema()),
      slots_(schema_.slots.size()) {}

std::optional<Batch> BatchReader::next() {
  labels_.clear();
  dense_.clear();
  for (Slot& slot : slots_) {
    slot.ids.clear();
    slot.values.clear();
    slot.offsets.assign(1, 0);
  }
  Batch batch;
  for (; batch.rows < options_.size && read_row(); ++batch.rows) {
    labels_.push_back(row_.label.value_or(false) ? 1 : 0);
    dense_.insert(dense_.end(), row_.dense.begin(), row_.dense.end());
    for (const Row::Feature& feature : row_.features) {
      slots_[feature.slot].ids.push_back(feature.id);
      if (schema_.weighted) slots_[feature.slot].values.push_back(feature.value);
    }
    for (Slot& slot : slots_) slot.offsets.push_back(std::ssize(slot.ids));
  }
  if (batch.rows == 0) return std::nullopt;

  if (options_.labelled) batch.feed[kLabelFeed] = floats({batch.rows, 1}, labels_);
  if (schema_.dense_width != 0) {
    batch.feed[kDenseFeed] = floats({batch.rows, schema_.dense_width}, dense_);
  }
  for (size_t s = 0; s < slots_.size(); ++s) {
    const Slot& slot = slots_[s];
    const Shape shape = {std::ssize(slot.ids), 1};
    const Tensor& ids = batch.feed[schema_.slots[s]] = Tensor::from(shape, slot.ids, slot.offsets);
    if (!schema_.weighted) continue;
    share_offsets(batch.feed[values_feed(schema_.slots[s])] = floats(shape, slot.values), ids);
  }
  return batch;
}

bool BatchReader::read_row() {
  while (const std::optional<std::string_view> line = lines_.next()) {
    if (!format_->is_row(*line)) continue;
    row_.label.reset();
    row_.dense.clear();
    row_.features.clear();
    try {
      format_->parse(without_byte_order_mark(*line), row_);
      if (options_.labelled && !row_.label) {
        throw Error(ErrorCode::kBadData, "the row has no label, or it is one cell short");
      }
    } catch (const Error& error) {
      fail(error.code(), "{}: {}", lines_.where(), error.what());
    }
    return true;
  }
  return false;
}

Tensor BatchReader::floats(const Shape& shape, const std::vector<double>& values) const {
  Tensor tensor;
  with_float_type(options_.dtype,
                  [&]<typename T>(T) { std::ranges::copy(values, overwrite<T>(tensor, shape)); });
  return tensor;
}

}  // namespace flotilla

#include "flotilla/ops/support/broadcast.h"

#include "flotilla/runtime/cpu/cpu_device.h"

namespace flotilla {

Broadcast::Broadcast(std::vector<Shape> declared, int64_t axis) : declared_(std::move(declared)) {
  for (const Shape& shape : declared_) rank_ = std::max(rank_, shape.size());
  for (const Shape& shape : declared_) {
    const size_t spare = rank_ - shape.size();
    const bool lines_up_at_end = axis == -1 || spare == 0;
    if (!lines_up_at_end && (axis < 0 || std::cmp_greater(axis, spare))) fail_to_fit(declared_);
    starts_.push_back(lines_up_at_end ? spare : axis);
  }
}

Shape Broadcast::result_shape(const std::vector<Shape>& shapes) const {
  Shape result(rank_, 1);
  std::vector<bool> is_set(rank_);
  for (size_t operand = 0; operand < shapes.size(); ++operand) {
    const Shape& shape = shapes[operand];
    if (shape.size() != declared_[operand].size()) fail_to_fit(shapes);
    for (size_t i = 0; i < shape.size(); ++i) {
      if (shape[i] == 1) continue;
      const size_t at = starts_[operand] + i;
      if (is_set[at] && !dims_agree(result[at], shape[i])) fail_to_fit(shapes);
      // A first dimension that is unknown stays so, because it marks the batch.
      if (!is_set[at] || (at != 0 && result[at] == kUnknownDim)) result[at] = shape[i];
      is_set[at] = true;
    }
  }
  return result;
}

VarDesc Broadcast::result_of(VarDesc first) const {
  if (starts_[0] != 0 || first.shape.empty() || first.shape[0] != result_shape(declared_)[0])
    first.lod_level = 0;
  first.shape = result_shape(declared_);
  return first;
}

bool Broadcast::may_repeat_unknown_dim(size_t operand) const {
  std::vector<Shape> others = declared_;
  std::ranges::fill(others[operand], 1);
  const Shape of_others = result_shape(others);
  for (size_t i = 0; i < declared_[operand].size(); ++i) {
    if (declared_[operand][i] == kUnknownDim && of_others[starts_[operand] + i] != 1) return true;
  }
  return false;
}

Shape Broadcast::shape_within(size_t operand, const Shape& result) const {
  Shape shape = declared_[operand];
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == kUnknownDim) shape[i] = result.at(starts_[operand] + i);
  }
  return shape;
}

Shape Broadcast::aligned(size_t operand, const Shape& own, const Shape& result) const {
  if (own.size() != declared_[operand].size() || result.size() != rank_) fail_to_fit({own, result});
  Shape shape(rank_, 1);
  for (size_t i = 0; i < own.size(); ++i) {
    const size_t at = starts_[operand] + i;
    if (own[i] != 1 && own[i] != result[at]) fail_to_fit({own, result});
    shape[at] = own[i];
  }
  return shape;
}

Tensor Broadcast::expand_bools(size_t operand, const Tensor& tensor, const Shape& result) const {
  const DeviceGuard host(nullptr);
  return expand<CpuDevice, bool>(operand, tensor, result);
}

void Broadcast::fail_to_fit(const std::vector<Shape>& shapes) {
  std::vector<std::string> texts;
  texts.reserve(shapes.size());
  for (const Shape& shape : shapes) texts.push_back(shape_text(shape));
  fail_argument(
      "the shapes {} do not fit each other; in each dimension, their sizes must be equal or 1",
      join(texts, " and "));
}

}  // namespace flotilla

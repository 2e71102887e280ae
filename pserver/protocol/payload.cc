#include "flotilla/pserver/protocol/payload.h"

#include <bit>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/cpu/cpu_device.h"
#include "flotilla/runtime/tensor/byte_tensor.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {

void append_sparse_gradient(SparseRows gradient, std::vector<Tensor>& payload) {
  payload.push_back(std::move(gradient.ids));
  payload.push_back(std::move(gradient.values));
  payload.push_back(std::move(gradient.counts));
}

SparseRows sparse_gradient_in(std::span<const Tensor> payload) {
  return {.ids = payload[0], .values = payload[1], .counts = payload[2]};
}

void append_page(const TablePage& page, std::vector<Tensor>& payload) {
  payload.insert(payload.end(), {page.rows.ids, page.rows.values});
  if (page.usage.defined()) payload.insert(payload.end(), {page.usage, page.pending});
}

bool is_page_tensor_count(size_t count) {
  return count == page_tensor_count(false) || count == page_tensor_count(true);
}

void read_page_tensors(std::span<const Tensor> payload, TablePage& page) {
  auto next = payload.begin();
  for (Tensor* member : {&page.rows.ids, &page.rows.values, &page.usage, &page.pending})
    *member = next == payload.end() ? Tensor() : *next++;
}

void for_each_page_in(const proto::Values& head, std::span<const Tensor> payload, bool for_training,
                      int shard, const std::function<void(TablePage&)>& use) {
  const size_t tensors = page_tensor_count(for_training);
  if (payload.size() != tensors * head.page_shards_size())
    fail(ErrorCode::kBadData, "{} pages have {} tensors", head.page_shards_size(), payload.size());
  TablePage page{.shard = shard, .clock = head.table_clock()};
  read_page_states(head, page);
  for (int at = 0; at < head.page_shards_size(); ++at) {
    if (head.page_shards(at) != shard) continue;
    read_page_tensors(payload.subspan(at * tensors, tensors), page);
    use(page);
  }
}

proto::InnerMessage append_message(const Message& inner, std::vector<Tensor>& payload) {
  proto::InnerMessage place;
  place.set_first_tensor(static_cast<int>(payload.size()));
  place.set_tensor_count(static_cast<int>(1 + inner.tensors.size()));
  payload.push_back(tensor_of_bytes(inner.envelope.SerializeAsString()));
  payload.insert(payload.end(), inner.tensors.begin(), inner.tensors.end());
  return place;
}

Message inner_message(const proto::InnerMessage& place, std::span<const Tensor> payload) {
  const int64_t first = place.first_tensor();
  const int64_t end = first + place.tensor_count();
  Message inner;
  if (first < 0 || end <= first || end > std::ssize(payload) ||
      !inner.envelope.ParseFromString(std::string(bytes_in_tensor(payload[first]))))
    fail(ErrorCode::kBadData, "a message within another is damaged");
  inner.tensors.assign(payload.begin() + first + 1, payload.begin() + end);
  return inner;
}

// The first half of the elements go in the low bits and the second in the high, which lets both
// loops run over neighbouring elements.
Tensor packed_in_bfloat16(const Tensor& tensor) {
  if (tensor.dtype() != kFloat32) return tensor;
  const int64_t pairs = tensor.size() / 2;
  const float* from = data<float>(tensor);
  Tensor packed;
  int32_t* to = overwrite<int32_t>(packed, {tensor.size() - pairs});
  CpuDevice::for_each(pairs, [=](int64_t i) {
    to[i] = static_cast<int32_t>(bfloat16_bits(from[i]) | uint32_t{bfloat16_bits(from[pairs + i])}
                                                              << 16);
  });
  if (packed.size() > pairs) to[pairs] = bfloat16_bits(from[2 * pairs]);
  return packed;
}

Tensor unpacked_from_bfloat16(const Tensor& packed, DataType dtype, const Shape& shape) {
  if (dtype != kFloat32) return packed;
  const int64_t pairs = element_count(shape) / 2;
  expect_tensor(packed, kInt32, {element_count(shape) - pairs}, "a tensor in bfloat16");
  const int32_t* from = data<int32_t>(packed);
  Tensor tensor;
  float* to = overwrite<float>(tensor, shape);
  CpuDevice::for_each(pairs, [=](int64_t i) {
    to[i] = std::bit_cast<float>(from[i] << 16);
    to[pairs + i] = std::bit_cast<float>(from[i] & ~0xffff);
  });
  if (packed.size() > pairs) to[2 * pairs] = std::bit_cast<float>(from[pairs] << 16);
  return tensor;
}

proto::Collective::Shrink sweep_message(const TableSweep& sweep) {
  proto::Collective::Shrink message;
  message.set_table(sweep.table);
  std::visit(
      [&](const auto& options) {
        message.set_unseen_periods(options.unseen_periods.value_or(0));
        message.set_min_score(options.min_score);
        message.set_nonclk_coeff(options.score.nonclk_coeff);
        message.set_click_coeff(options.score.click_coeff);
      },
      sweep.work);
  if (const auto* options = std::get_if<ShrinkOptions>(&sweep.work)) {
    message.set_min_count(options->min_count);
    message.set_ends_period(options->ends_period);
    message.set_show_click_decay(options->show_click_decay);
  } else {
    message.set_min_new_score(std::get<RowFilter>(sweep.work).min_new_score);
  }
  return message;
}

TableSweep sweep_in(const proto::Collective::Shrink& message) {
  std::optional<int64_t> unseen_periods;
  if (message.unseen_periods() != 0) unseen_periods = message.unseen_periods();
  const RowScore score{message.nonclk_coeff(), message.click_coeff()};
  if (message.has_min_new_score())
    return {RowFilter{unseen_periods, message.min_score(), message.min_new_score(), score},
            message.table()};
  return {ShrinkOptions{unseen_periods, message.min_count(), message.ends_period(),
                        message.show_click_decay(), message.min_score(), score},
          message.table()};
}

size_t row_bytes(const Tensor& tensor) {
  return element_count(tensor.shape(), 1) * element_size(tensor.dtype());
}

}  // namespace flotilla

#include "flotilla/pserver/protocol/payload.h"

#include "flotilla/runtime/table/sparse_table.h"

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

}  // namespace flotilla

// Messages and stored records carry their tensors as a flat list. This is the only code that knows
// the order in which a table's gradient, or a page of its rows, is listed.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "flotilla/pserver/protocol/message.h"
#include "flotilla/runtime/table/table_sweep.h"

namespace flotilla {

// A table's gradient is its distinct ids, their rows, and how often each id occurred.
inline constexpr size_t kSparseGradientTensors = 3;
void append_sparse_gradient(SparseRows gradient, std::vector<Tensor>& payload);

// Reads the first kSparseGradientTensors tensors, which must be there.
SparseRows sparse_gradient_in(std::span<const Tensor> payload);

// A page is its ids and their rows. If training is to go on from it, the rows' usage and the
// pending ids follow.
void append_page(const TablePage& page, std::vector<Tensor>& payload);
inline size_t page_tensor_count(bool for_training) { return for_training ? 4 : 2; }
bool is_page_tensor_count(size_t count);

// Sets the tensors of `page`. Those that the payload lacks are left undefined.
void read_page_tensors(std::span<const Tensor> payload, TablePage& page);

// These copy a page's list of states to and from the head of a stored record or of a message.
template <typename Head>
void write_page_states(const TablePage& page, Head& head) {
  head.mutable_states()->Assign(page.states.begin(), page.states.end());
  head.mutable_state_widths()->Assign(page.state_widths.begin(), page.state_widths.end());
}

template <typename Head>
void read_page_states(const Head& head, TablePage& page) {
  page.states.assign(head.states().begin(), head.states().end());
  page.state_widths.assign(head.state_widths().begin(), head.state_widths().end());
}

// Passes `use` each page of one shard in the answer to a Read of shards.
void for_each_page_in(const proto::Values& head, std::span<const Tensor> payload, bool for_training,
                      int shard, const std::function<void(TablePage&)>& use);

// These put one message inside another, whose tensors are `payload`, and take it out again.
proto::InnerMessage append_message(const Message& inner, std::vector<Tensor>& payload);
Message inner_message(const proto::InnerMessage& place, std::span<const Tensor> payload);

// Rounds a float32 tensor to bfloat16, and packs two elements into each of a list of int32. A
// tensor of another type is returned as it is.
Tensor packed_in_bfloat16(const Tensor& tensor);

// Undoes that, for a tensor that had this type and shape. Throws if `packed` cannot be one.
Tensor unpacked_from_bfloat16(const Tensor& packed, DataType dtype, const Shape& shape);

// These turn a sweep into a collective's options, and back.
proto::Collective::Shrink sweep_message(const TableSweep& sweep);
TableSweep sweep_in(const proto::Collective::Shrink& message);

// Returns the size of one row of a tensor.
size_t row_bytes(const Tensor& tensor);

}  // namespace flotilla

#include "flotilla/pserver/snapshot/page_index.h"

#include "flotilla/runtime/base/fail.h"

namespace flotilla {

Tensor PageIndex::make_slots(std::span<const int64_t> ids) {
  if (ids.size() >= kRowMask) fail(ErrorCode::kBadData, "a page has {} rows", ids.size());
  Tensor tensor(kInt32, {std::ssize(ids) * 3 / 2 + 1});
  const std::span<int32_t> slots = tensor.mutable_values<int32_t>();
  for (uint32_t row = 0; row < ids.size(); ++row) {
    const uint64_t hash = hash_of(ids[row]);
    size_t at = first_slot(hash, slots.size());
    while (slots[at] != 0) at = at + 1 == slots.size() ? 0 : at + 1;
    slots[at] = static_cast<int32_t>(tag_of(hash) | (row + 1));
  }
  return tensor;
}

}  // namespace flotilla

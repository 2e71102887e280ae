#include "flotilla/fleet/tables/distinct_ids.h"

#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

// A step's other work pushes the index out of the cache, so its slots are fetched this far ahead.
constexpr size_t kSlotsAhead = 16;

}  // namespace

void DistinctIds::clear() {
  index_.clear();
  ids_.clear();
}

void DistinctIds::add(const IdBags& bags, std::vector<int64_t>& numbers) {
  const std::span<const int64_t> ids = bags.ids;
  numbers.resize(ids.size());
  ids_.resize(index_.size() + ids.size());
  for (size_t at = 0; at < ids.size(); ++at) {
    if (at + kSlotsAhead < ids.size()) index_.prefetch(ids[at + kSlotsAhead]);
    numbers[at] = ids[at] == bags.padding ? int64_t{-1} : index_.insert(ids[at]);
    if (numbers[at] >= 0) ids_[numbers[at]] = ids[at];
  }
  ids_.resize(index_.size());
}

bool DistinctIds::find(const IdBags& bags, std::vector<int64_t>& numbers) const {
  const std::span<const int64_t> ids = bags.ids;
  numbers.resize(ids.size());
  for (size_t at = 0; at < ids.size(); ++at) {
    if (at + kSlotsAhead < ids.size()) index_.prefetch(ids[at + kSlotsAhead]);
    numbers[at] = ids[at] == bags.padding ? int64_t{-1} : index_.find(ids[at]);
    if (numbers[at] == IdIndex::kAbsent) return false;
  }
  return true;
}

Tensor DistinctIds::ids() const {
  Tensor tensor;
  std::ranges::copy(ids_, overwrite<int64_t>(tensor, {std::ssize(ids_)}));
  return tensor;
}

}  // namespace flotilla

#pragma once

#include <algorithm>
#include <vector>

#include "flotilla/fleet/table_client.h"
#include "flotilla/runtime/table/id_index.h"

namespace flotilla {

// Numbers ids in the order in which they first appear. A list of numbers has one for each id of
// some bags, and -1 for their padding.
class DistinctIds {
 public:
  void clear();

  // Adds the bags' new ids, and sets `numbers`.
  void add(const IdBags& bags, std::vector<int64_t>& numbers);

  // Sets `numbers` and returns true if all of the bags' ids have been added.
  bool find(const IdBags& bags, std::vector<int64_t>& numbers) const;

  // Returns the ids in order, as int64[n].
  Tensor ids() const;

 private:
  IdIndex index_{IdIndex::Load::kQuarter};
  std::vector<int64_t> ids_;
};

// A copy of some bags' ids with their numbers, which spares hashing the same ids again.
struct NumberedIds {
  void set_ids(const IdBags& bags) {
    ids.assign(bags.ids.begin(), bags.ids.end());
    padding = bags.padding;
  }
  bool are(const IdBags& bags) const {
    return !ids.empty() && padding == bags.padding && std::ranges::equal(ids, bags.ids);
  }

  std::vector<int64_t> ids;
  std::optional<int64_t> padding;
  std::vector<int64_t> numbers;
  Tensor distinct;  // What the numbers stand for. It is undefined if other ids have numbers too.
};

}  // namespace flotilla

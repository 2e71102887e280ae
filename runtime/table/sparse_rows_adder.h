#pragma once

#include <span>

#include "flotilla/runtime/base/thread_team.h"
#include "flotilla/runtime/table/id_index.h"
#include "flotilla/runtime/table/sparse_rows.h"

namespace flotilla {

// Adds up sparse gradients. It keeps its working memory from one sum to the next, so use it from
// one thread at a time.
class SparseRowsAdder {
 public:
  struct Term {
    const SparseRows* rows;
    double weight;
  };

  // Sets `out` to the weighted sum of one or more gradients of one type and width, added in the
  // order given. Their counts and examples are added without weights.
  void add(std::span<const Term> terms, SparseRows& out, ThreadTeam& team);

 private:
  IdIndex index_{IdIndex::Load::kQuarter};
  std::vector<uint32_t> numbers_;  // The output row of each row of each term, in order.
};

}  // namespace flotilla

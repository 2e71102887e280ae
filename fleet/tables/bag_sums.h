// The forward and the backward pass of a look-up. `numbers` gives each id's row, as DistinctIds
// does.
#pragma once

#include "flotilla/fleet/table_client.h"
#include "flotilla/runtime/table/sparse_rows.h"

namespace flotilla {

// Throws unless the offsets rise from 0 to the number of ids.
void check_bags(const IdBags& bags);

// Returns the sum of each bag's rows.
Tensor sum_bags(const IdBags& bags, std::span<const int64_t> numbers, const Tensor& rows);

// Returns the gradient of the rows of `distinct_ids`, given that of the sums.
template <typename T>
SparseRows gradient_of_bags(const IdBags& bags, std::span<const int64_t> numbers,
                            Tensor distinct_ids, int64_t width, std::span<const T> of_sums);

}  // namespace flotilla

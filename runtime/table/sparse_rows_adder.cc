#include "flotilla/runtime/table/sparse_rows_adder.h"

#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {

void SparseRowsAdder::add(std::span<const Term> terms, SparseRows& out) {
  const Tensor& first = terms.front().rows->values;
  const int64_t width = first.shape().at(1);
  int64_t most_rows = 0;
  for (const Term& term : terms) most_rows += term.rows->ids.size();

  index_.clear();
  int64_t* ids = overwrite<int64_t>(out.ids, {most_rows});
  int64_t* counts = overwrite<int64_t>(out.counts, {most_rows});
  with_float_type(first.dtype(), [&]<typename T>(T) {
    T* sums = overwrite<T>(out.values, {most_rows, width});
    for (const Term& term : terms) {
      const T weight = static_cast<T>(term.weight);
      const T* row = data<T>(term.rows->values);
      const int64_t* count = data<int64_t>(term.rows->counts);
      for (const int64_t id : term.rows->ids.values<int64_t>()) {
        const size_t known = index_.size();
        const uint32_t number = index_.insert(id);
        T* sum = sums + number * width;
        if (number == known) {
          ids[number] = id;
          counts[number] = 0;
          for (int64_t c = 0; c < width; ++c) sum[c] = weight * row[c];
        } else {
          for (int64_t c = 0; c < width; ++c) sum[c] += weight * row[c];
        }
        counts[number] += *count++;
        row += width;
      }
    }
  });
  out.ids = slice_rows(out.ids, 0, std::ssize(index_));
  out.counts = slice_rows(out.counts, 0, std::ssize(index_));
  out.values = slice_rows(out.values, 0, std::ssize(index_));
}

}  // namespace flotilla

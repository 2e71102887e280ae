#include "flotilla/runtime/table/sparse_rows_adder.h"

#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

// Adds up the output rows from `first` to `end`. The ids are numbered as they first appear.
template <typename T>
void add_rows(std::span<const SparseRowsAdder::Term> terms, const uint32_t* number, int64_t first,
              int64_t end, T* sums) {
  const int64_t width = terms.front().rows->values.shape().at(1);
  int64_t next_new = first;
  for (const SparseRowsAdder::Term& term : terms) {
    const T weight = static_cast<T>(term.weight);
    const T* row = data<T>(term.rows->values);
    for (int64_t left = term.rows->ids.size(); left > 0; --left, ++number, row += width) {
      if (*number < first || *number >= end) continue;
      T* sum = sums + *number * width;
      if (*number == next_new) {
        ++next_new;
        for (int64_t c = 0; c < width; ++c) sum[c] = weight * row[c];
      } else {
        for (int64_t c = 0; c < width; ++c) sum[c] += weight * row[c];
      }
    }
  }
}

}  // namespace

void SparseRowsAdder::add(std::span<const Term> terms, SparseRows& out, ThreadTeam& team) {
  int64_t most_rows = 0;
  out.examples = 0;
  for (const Term& term : terms) {
    most_rows += term.rows->ids.size();
    out.examples += term.rows->examples;
  }

  index_.clear();
  numbers_.resize(most_rows);
  uint32_t* number = numbers_.data();
  int64_t* ids = overwrite<int64_t>(out.ids, {most_rows});
  int64_t* counts = overwrite<int64_t>(out.counts, {most_rows});
  std::fill_n(counts, most_rows, 0);
  for (const Term& term : terms) {
    const int64_t* count = data<int64_t>(term.rows->counts);
    const std::span<const int64_t> own = term.rows->ids.values<int64_t>();
    for (size_t at = 0; at < own.size(); ++at) {
      index_.prefetch_after(own, at);
      *number = index_.insert(own[at]);
      ids[*number] = own[at];
      counts[*number++] += *count++;
    }
  }
  const int64_t rows = std::ssize(index_);
  out.ids = slice_rows(out.ids, 0, rows);
  out.counts = slice_rows(out.counts, 0, rows);

  const Tensor& model = terms.front().rows->values;
  const int64_t width = model.shape().at(1);
  with_float_type(model.dtype(), [&]<typename T>(T) {
    T* sums = overwrite<T>(out.values, {rows, width});
    team.run_ranges(
        rows, ThreadTeam::kLeastElementsOfAThread / std::max<int64_t>(width, 1) + 1,
        [&](int64_t first, int64_t end) { add_rows(terms, numbers_.data(), first, end, sums); });
  });
}

}  // namespace flotilla

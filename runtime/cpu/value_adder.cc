#include "flotilla/runtime/cpu/value_adder.h"

#include "flotilla/runtime/cpu/cpu_device.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

template <typename T>
void add_dense(std::span<const ValueAdder::Term> terms, Tensor& out, ThreadTeam& team) {
  const Shape& shape = terms.front().value->tensor.shape();
  for (const ValueAdder::Term& term : terms)
    expect_tensor(term.value->tensor, kDataTypeOf<T>, shape, "each term of a sum");
  T* whole = overwrite<T>(out, shape);
  team.run_ranges(out.size(), ThreadTeam::kLeastElementsOfAThread, [&](int64_t first, int64_t end) {
    T* sum = whole + first;
    for (const ValueAdder::Term& term : terms) {
      const T* x = data<T>(term.value->tensor) + first;
      const auto weight = static_cast<T>(term.weight);
      if (&term == terms.data()) {
        CpuDevice::for_each(end - first, [=](int64_t i) { sum[i] = weight * x[i]; });
      } else {
        CpuDevice::for_each(end - first, [=](int64_t i) { sum[i] += weight * x[i]; });
      }
    }
  });
}

}  // namespace

void ValueAdder::add(std::span<const Term> terms, Value& out) {
  const Value& first = *terms.front().value;
  if (terms.size() == 1 && terms.front().weight == 1) {
    out.tensor = first.tensor;
    out.rows = first.rows;
  } else if (first.tensor.defined()) {
    with_float_type(first.tensor.dtype(),
                    [&]<typename T>(T) { add_dense<T>(terms, out.tensor, *team_); });
  } else {
    std::vector<SparseRowsAdder::Term> rows;
    rows.reserve(terms.size());
    for (const Term& term : terms) rows.push_back({&term.value->rows, term.weight});
    rows_adder_.add(rows, out.rows, *team_);
  }
}

void ValueAdder::average(std::span<const Term> terms, Value& out) {
  double total = 0;
  for (const Term& term : terms) total += term.weight;
  std::vector<Term> scaled;
  for (const Term& term : terms) {
    if (total == 0) scaled.push_back({term.value, 1 / static_cast<double>(terms.size())});
    if (term.weight != 0) scaled.push_back({term.value, term.weight / total});
  }
  add(scaled, out);
}

}  // namespace flotilla

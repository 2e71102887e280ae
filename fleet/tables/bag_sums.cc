#include "flotilla/fleet/tables/bag_sums.h"

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/cpu/cpu_device.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

int64_t bag_count(const IdBags& bags) {
  return bags.offsets.empty() ? std::ssize(bags.ids) : std::ssize(bags.offsets) - 1;
}

Bags numbered(const IdBags& bags, std::span<const int64_t> numbers) {
  return {numbers.data(), bags.offsets.empty() ? nullptr : bags.offsets.data()};
}

}  // namespace

void check_bags(const IdBags& bags) {
  const std::span<const int64_t> offsets = bags.offsets;
  if (offsets.empty() || (offsets.front() == 0 && offsets.back() == std::ssize(bags.ids) &&
                          std::ranges::is_sorted(offsets)))
    return;
  fail_argument("the bags' offsets must start at 0, never fall, and end at the number of ids, {}",
                bags.ids.size());
}

Tensor sum_bags(const IdBags& bags, std::span<const int64_t> numbers, const Tensor& rows) {
  Tensor sums;
  with_float_type(rows.dtype(), [&]<typename T>(T) {
    const BaggedRows<T> part{data<T>(rows), rows.shape()[1], numbered(bags, numbers)};
    CpuDevice::pool(std::span(&part, 1), bag_count(bags),
                    overwrite<T>(sums, {bag_count(bags), part.width}));
  });
  return sums;
}

template <typename T>
SparseRows gradient_of_bags(const IdBags& bags, std::span<const int64_t> numbers,
                            Tensor distinct_ids, int64_t width, std::span<const T> of_sums) {
  if (std::ssize(of_sums) != bag_count(bags) * width) {
    fail_argument("a gradient has {} elements, for {} bags of width {}", of_sums.size(),
                  bag_count(bags), width);
  }
  const int64_t rows = distinct_ids.size();
  SparseRows gradient{std::move(distinct_ids), {}, Tensor(kInt64, {rows})};
  int64_t* counts = mutable_data<int64_t>(gradient.counts);
  for (const int64_t number : numbers) {
    if (number >= 0) ++counts[number];
  }
  const ScatteredRows<T> part{of_sums.data(), width, true, numbered(bags, numbers),
                              bag_count(bags)};
  CpuDevice::scatter(std::span(&part, 1), rows, width,
                     overwrite<T>(gradient.values, {rows, width}));
  return gradient;
}

template SparseRows gradient_of_bags(const IdBags&, std::span<const int64_t>, Tensor, int64_t,
                                     std::span<const float>);
template SparseRows gradient_of_bags(const IdBags&, std::span<const int64_t>, Tensor, int64_t,
                                     std::span<const double>);

}  // namespace flotilla

#include <random>

#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

// Sums each element's products from first to last, in the type's own arithmetic.
template <typename T>
Numbers plain_product(const Tensor& x, const Tensor& y, const MatmulOptions& options) {
  const int64_t m = x.shape()[options.transpose_x ? 1 : 0];
  const int64_t k = x.shape()[options.transpose_x ? 0 : 1];
  const int64_t n = y.shape()[options.transpose_y ? 0 : 1];
  Numbers result;
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      T sum = 0;
      for (int64_t t = 0; t < k; ++t) {
        sum += x.values<T>()[options.transpose_x ? t * m + i : i * k + t] *
               y.values<T>()[options.transpose_y ? j * k + t : t * n + j];
      }
      result.push_back(sum);
    }
  }
  return result;
}

TEST(BatchInvariantProduct, EveryElementIsThePlainSumWhateverTheShape) {
  std::mt19937 random(1);
  const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
  for (int trial = 0; trial < 80; ++trial) {
    const FreshDefaults defaults;
    const DataType dtype = trial % 2 == 0 ? kFloat32 : kFloat64;
    const MatmulOptions options{.transpose_x = trial / 2 % 2 == 1,
                                .transpose_y = trial / 4 % 2 == 1};
    const int64_t m = up_to(34);
    const int64_t n = up_to(70);
    const int64_t k = up_to(40);
    const Tensor x = tensor_of(dtype, options.transpose_x ? Shape{k, m} : Shape{m, k},
                               random_numbers(m * k, random()));
    const Tensor y = tensor_of(dtype, options.transpose_y ? Shape{n, k} : Shape{k, n},
                               random_numbers(k * n, random()));
    const Variable product = layers::matmul(layers::data("x", x.shape(), dtype),
                                            layers::data("y", y.shape(), dtype), options);
    Executor executor(CPUPlace(), Scope(), Precision::kBatchInvariant);
    EXPECT_EQ(numbers_in(executor.run(product.program(), {{"x", x}, {"y", y}}, {product})[0]),
              dtype == kFloat32 ? plain_product<float>(x, y, options)
                                : plain_product<double>(x, y, options))
        << "trial " << trial;
  }
}

}  // namespace
}  // namespace flotilla

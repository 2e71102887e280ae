#include "flotilla/tests/support/test_device.h"
#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

TEST(ColumnMajor, SwapsTheFactorsAndKeepsTheirFlags) {
  const double a = 0;
  const double b = 0;
  const BlasProduct product = column_major(1, 2, 3, 5, {&a}, {&b, true}, nullptr);
  EXPECT_EQ(std::tuple(product.m, product.n, product.k, product.c_leading), std::tuple(3, 2, 5, 3));
  EXPECT_EQ(std::tuple(product.a.elements, product.a.transposed, product.a.leading),
            std::tuple(&b, true, 5));
  EXPECT_EQ(std::tuple(product.b.elements, product.b.transposed, product.b.leading),
            std::tuple(&a, false, 5));
}

TEST(ColumnMajor, GivesTheRowMajorProductForAnyShapeFlagsAndStrides) {
  for (uint64_t choice = 0; choice < uint64_t{16} * 27; ++choice) {
    const std::array<int64_t, 3> sizes = {1, 4, 7};
    const int64_t m = sizes[choice / 16 % 3];
    const int64_t n = sizes[choice / 48 % 3];
    const int64_t k = sizes[choice / 144];
    const Numbers xs = random_numbers(2 * m * k, choice);
    const Numbers ys = random_numbers(2 * k * n, choice + 1000);
    const Operand<void> x{xs.data(), (choice & 1) != 0, (choice & 2) != 0 ? m * k : 0};
    const Operand<void> y{ys.data(), (choice & 4) != 0, (choice & 8) != 0 ? k * n : 0};
    Numbers expected(2 * m * n);
    for (int64_t cell = 0; cell < std::ssize(expected); ++cell) {
      const int64_t batch = cell / (m * n);
      const int64_t i = cell / n % m;
      const int64_t j = cell % n;
      for (int64_t l = 0; l < k; ++l) {
        expected[cell] += xs[batch * x.stride + (x.transposed ? l * m + i : i * k + l)] *
                          ys[batch * y.stride + (y.transposed ? j * k + l : l * n + j)];
      }
    }
    Numbers result(expected.size());
    reference_blas(Arithmetic::kDouble, column_major(2, m, n, k, x, y, result.data()));
    ASSERT_EQ(result, expected) << "choice " << choice;
  }
}

TEST(ColumnMajor, RefusesASizeBeyondAnInt) {
  EXPECT_FAILS(kInvalidArgument, "beyond a GPU's limit",
               column_major(1, int64_t{1} << 31, 1, 1, {}, {}, nullptr));
}

}  // namespace
}  // namespace flotilla

#include <bit>
#include <cmath>

#include "flotilla/runtime/cpu/cpu_device.h"
#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

constexpr int64_t kSide = 70;

// To the 8 significant bits of bfloat16.
Numbers rounded(Numbers numbers) {
  for (double& number : numbers) {
    int exponent = 0;
    const double fraction = std::frexp(static_cast<float>(number), &exponent);
    number = std::ldexp(std::nearbyint(fraction * 256), exponent - 8);
  }
  return numbers;
}

class Precisions : public ProgramTest {
 protected:
  void SetUp() override {
    if (!CpuDevice::multiplies_bfloat16()) GTEST_SKIP() << "the processor has no bfloat16";
  }

  static Numbers run(Precision precision, const Variable& product, const Numbers& x,
                     const Numbers& y) {
    const Feed feed = {{"x", tensor_of(kFloat32, {kSide, kSide}, x)},
                       {"y", tensor_of(kFloat32, {kSide, kSide}, y)}};
    return numbers_in(
        Executor(CPUPlace(), Scope(), precision).run(product.program(), feed, {product})[0]);
  }

  Variable x_ = layers::data("x", {kSide, kSide});
  Variable y_ = layers::data("y", {kSide, kSide});
  Numbers xs_ = random_numbers(kSide * kSide, 1);
  Numbers ys_ = random_numbers(kSide * kSide, 2);
};

TEST_F(Precisions, Bfloat16RoundsTheFactorsAndNothingElse) {
  for (const Variable& product :
       {layers::mul(x_, y_), layers::matmul(x_, y_, {.transpose_x = true}),
        layers::matmul(x_, y_, {.transpose_y = true})}) {
    const Numbers result = run(Precision::kBfloat16, product, xs_, ys_);
    EXPECT_THAT(result, Pointwise(DoubleNear(1e-5),
                                  run(Precision::kFull, product, rounded(xs_), rounded(ys_))));
    EXPECT_NE(result, run(Precision::kFull, product, xs_, ys_));
  }
}

TEST_F(Precisions, Bfloat16KeepsEveryNaN) {
  xs_[0] = std::bit_cast<float>(UINT32_MAX);
  EXPECT_TRUE(std::isnan(run(Precision::kBfloat16, layers::mul(x_, y_), xs_, ys_)[0]));
}

}  // namespace
}  // namespace flotilla

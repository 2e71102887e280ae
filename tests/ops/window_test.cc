// Float32 convolution and pooling use oneDNN, and float64 uses Flotilla's own loops. These tests
// hold the two against each other, on sizes that oneDNN treats in different ways.
#include <cmath>

#include "flotilla/runtime/base/random.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

using Numbers = std::vector<double>;
using Layer = std::function<Variable(const Variable& image, const Variable& filter)>;

// Returns the layer's result, and the gradients of the sum of its squares. The inputs are few
// distinct numbers, so a window often has several largest cells.
Numbers result_and_gradients(DataType dtype, const Shape& image, const Shape& filter,
                             const Layer& layer) {
  const FreshDefaults defaults;
  const auto parameter = [&](const Shape& shape) {
    Tensor values(dtype, shape);
    with_float_type(dtype, [&]<typename T>(T) {
      uint64_t counter = 0;
      for (T& value : values.mutable_values<T>())
        value = static_cast<T>(Random(values.size()).bits(counter++) % 5) / 4 - T{0.5};
    });
    return layers::create_parameter(shape, dtype, {.initializer = initializer::values(values)});
  };
  const Variable x = parameter(image);
  std::vector<Variable> fetches = {layer(x, parameter(filter))};
  for (const ParameterGradient& pair : backward(layers::reduce_sum(layers::square(fetches[0]))))
    fetches.push_back(pair.gradient);
  Executor executor;
  executor.run(default_startup_program());
  Numbers all;
  for (const Tensor& fetched : executor.run(default_main_program(), {}, fetches))
    std::ranges::copy(numbers_in(fetched), std::back_inserter(all));
  return all;
}

TEST(Window, Float32AgreesWithFloat64OnRandomGeometries) {
  const Random random(7);
  uint64_t counter = 0;
  const auto pick = [&](int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random.bits(counter++) % (most - least + 1));
  };
  for (int round = 0; round < 40; ++round) {
    const Shape image = {pick(1, 3), round % 2 == 0 ? pick(1, 3) : pick(15, 33), pick(5, 8),
                         pick(7, 12)};
    const Shape filter = {pick(1, 20), image[1], pick(1, 3), pick(1, 4)};
    const WindowOptions window{
        {pick(1, 3), pick(1, 3)}, {pick(0, 1), pick(0, 1), pick(0, 2), pick(0, 1)}, round % 3 == 0};
    const Shape dilation = {pick(1, 2), pick(1, 2)};
    const Layer all_layers[] = {[&](const Variable& x, const Variable& w) {
                                  return layers::conv2d(x, w, window, dilation);
                                },
                                [&](const Variable& x, const Variable&) {
                                  return layers::pool2d(x, {filter[2], filter[3]}, "max", window);
                                },
                                [&](const Variable& x, const Variable&) {
                                  return layers::pool2d(x, {filter[2], filter[3]}, "avg", window);
                                }};
    for (const Layer& layer : all_layers) {
      ASSERT_THAT(result_and_gradients(kFloat32, image, filter, layer),
                  testing::Pointwise(testing::DoubleNear(1e-4),
                                     result_and_gradients(kFloat64, image, filter, layer)))
          << "round " << round << ", layer " << &layer - all_layers;
    }
  }
}

TEST(Window, TheLargestOfCellsWithANanIsANan) {
  const FreshDefaults defaults;
  const Variable largest = layers::pool2d(layers::data("x", {-1, 1, 1, 3}), {1, 3}, "max");
  const Feed feed = {{"x", Tensor::from<float>({1, 1, 1, 3}, {1, NAN, 2})}};
  EXPECT_TRUE(std::isnan(Executor().run(default_main_program(), feed, {largest})[0].item()));
}

}  // namespace
}  // namespace flotilla

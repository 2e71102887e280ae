#include <cmath>

#include "flotilla/runtime/execution/prepared_block.h"
#include "flotilla/runtime/tensor/shape.h"
#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

using Layers = ProgramTest;

TEST_F(Layers, RefuseBadShapesAndTypesWhenTheyAreAdded) {
  const Variable x = layers::data("x", {-1, 3});
  const Variable y = layers::data("y", {-1, 4});
  const Variable wide = layers::data("wide", {-1, 3}, kFloat64);
  EXPECT_FAILS(kInvalidArgument, "[-1, 3] and [-1, 4] do not fit each other",
               layers::elementwise_add(x, y));
  EXPECT_FAILS(kInvalidArgument, "float64", layers::elementwise_add(x, wide));
  EXPECT_FAILS(kInvalidArgument, "int64 ids", layers::sparse_embedding(x, 4));
  EXPECT_FAILS(kInvalidArgument, "'x'", layers::sequence_pool(x, "sum"));
  EXPECT_FAILS(kInvalidArgument, "relu, sigmoid, tanh", layers::fc(x, 2, {.act = "rleu"}));
  EXPECT_FAILS(kInvalidArgument, "must be positive", layers::fc(x, 0));
  EXPECT_FAILS(kInvalidArgument, "already has a variable 'x'", layers::data("x", {1}));
  EXPECT_THAT(op_types(default_main_program().global_block()), IsEmpty());
}

// Returns the result and both gradients, when x and y are declared as these shapes.
std::vector<Numbers> broadcast_step(const std::function<Variable(Variable, Variable)>& combine,
                                    const Shape& x_shape, const Shape& y_shape, const Feed& feed) {
  const FreshDefaults defaults;
  Variable x = layers::data("x", x_shape);
  Variable y = layers::data("y", y_shape);
  x.set_stop_gradient(false);
  y.set_stop_gradient(false);
  const Variable out = combine(x, y);
  backward(layers::mean(layers::square(out)));
  const Block block = default_main_program().global_block();
  std::vector<Numbers> all;
  for (const Tensor& tensor : Executor().run(default_main_program(), feed,
                                             {out, block.var("x@GRAD"), block.var("y@GRAD")})) {
    all.push_back(numbers_in(tensor));
    all.emplace_back(tensor.shape().begin(), tensor.shape().end());
  }
  return all;
}

TEST_F(Layers, AnUnknownDimensionOfSizeOneIsRepeatedAsADeclaredOneIs) {
  using Combine = std::function<Variable(Variable, Variable)>;
  std::vector<Combine> combines = {[](const Variable& x, const Variable& y) {
                                     return layers::where(layers::less_than(x, y), x, y);
                                   },
                                   [](const Variable& x, const Variable& y) {
                                     return layers::elementwise_mul(layers::expand(x, {2, 3}), y);
                                   }};
  for (const auto layer : {layers::elementwise_add, layers::elementwise_sub,
                           layers::elementwise_div, layers::elementwise_max})
    combines.emplace_back([=](const Variable& x, const Variable& y) { return layer(x, y, -1); });
  const auto filled = [](const Shape& shape, std::vector<float> values) {
    values.resize(element_count(shape));
    return Tensor::from(shape, values);
  };
  const std::vector<Shape> shapes = {{2, 3}, {1, 3}, {2, 1}, {1, 1}};
  for (const Combine& combine : combines) {
    for (const Shape& x : shapes) {
      for (const Shape& y : shapes) {
        const Feed feed = {{"x", filled(x, {1, 5, 3, 7, 2, 9})},
                           {"y", filled(y, {4, 2, 8, 1, 6, 3})}};
        EXPECT_EQ(broadcast_step(combine, {-1, -1}, {-1, -1}, feed),
                  broadcast_step(combine, x, y, feed))
            << shape_text(x) << " and " << shape_text(y);
      }
    }
  }
  EXPECT_FAILS(kInvalidArgument, "[2, 3] and [3, 3] do not fit each other",
               broadcast_step(combines.back(), {-1, 3}, {-1, 3},
                              {{"x", Tensor(kFloat32, {2, 3})}, {"y", Tensor(kFloat32, {3, 3})}}));
}

TEST_F(Layers, RefuseAVariableOfAnotherProgram) {
  const Variable x = layers::data("x", {-1, 3});
  const ProgramGuard other{Program()};
  EXPECT_FAILS(kInvalidArgument, "not in the default main program", layers::relu(x));
}

TEST_F(Layers, ParametersOfOneNameAreOneParameter) {
  const Variable x = layers::data("x", {-1, 3});
  layers::fc(x, 2, {.param_attr = {"w"}, .bias = false});
  layers::fc(x, 2, {.param_attr = {"w"}, .bias = false});
  EXPECT_EQ(default_main_program().all_parameters().size(), 1);
  EXPECT_FAILS(kInvalidArgument, "already stands for float32[3, 2]",
               layers::fc(x, 5, {.param_attr = {"w"}}));
}

TEST_F(Layers, TheLogisticLossStaysFiniteAtAnyLogit) {
  const Variable x = layers::data("x", {-1, 1});
  const Variable loss = layers::sigmoid_cross_entropy_with_logits(x, layers::data("y", {-1, 1}));
  const Feed feed = {{"x", Tensor::from<float>({2, 1}, {-1000, 1000})},
                     {"y", Tensor::from<float>({2, 1}, {1, 1})}};
  const std::vector<Tensor> results =
      executor_.run(default_main_program(), feed, {loss, layers::sigmoid(x)});
  EXPECT_THAT(numbers_in(results[0]), ElementsAre(1000, 0));
  EXPECT_THAT(numbers_in(results[1]), ElementsAre(0, 1));
}

TEST_F(Layers, AnEmptyBatchTrainsAndChangesNothing) {
  const Variable ids = layers::data("ids", {-1, 1}, kInt64, {.lod_level = 1});
  const Variable pooled =
      layers::sequence_pool(layers::sparse_embedding(ids, 4, {{"table"}}), "sum");
  const Variable loss = layers::mean(layers::fc(pooled, 2, {.act = "relu", .param_attr = {"w"}}));
  Adagrad().minimize(loss);
  executor_.run(default_startup_program());
  const Numbers before = numbers_in(global_scope().get("w"));
  const Feed feed = {{"ids", Tensor::from<int64_t>({0, 1}, {}, {0})}};
  EXPECT_EQ(executor_.run(default_main_program(), feed, {loss}).front().item(), 0);
  EXPECT_EQ(numbers_in(global_scope().get("w")), before);
  EXPECT_EQ(global_scope().table_size("table"), 0);
}

TEST_F(Layers, ATablesLookupsRunAsOne) {
  std::vector<Variable> rows;
  for (const char* slot : {"a", "b", "c"}) {
    rows.push_back(layers::sparse_embedding(layers::data(slot, {-1, 1}, kInt64), 4, {{"table"}}));
  }
  SGD().minimize(layers::mean(layers::concat(rows, 1)));
  executor_.run(default_startup_program());
  const PreparedBlock prepared(default_main_program(), 0, global_scope(), {"a", "b", "c"});
  EXPECT_EQ(std::ranges::count(prepared.ops(), "lookup_table", &OpDesc::type), 1);
  EXPECT_EQ(std::ranges::count(prepared.ops(), "scatter_rows", &OpDesc::type), 1);
}

TEST_F(Layers, IdsAndClassesOutOfRangeAreErrors) {
  const Variable ids = layers::data("ids", {-1, 1}, kInt64);
  const Variable rows = layers::embedding(ids, {10, 3});
  const Variable loss = layers::softmax_with_cross_entropy(rows, ids);
  executor_.run(default_startup_program());
  const auto run = [&](int64_t id) {
    executor_.run(default_main_program(), {{"ids", Tensor::from<int64_t>({1, 1}, {id})}}, {loss});
  };
  EXPECT_FAILS(kInvalidArgument, "the id 10 is outside the embedding's range of 0 to 9", run(10));
  EXPECT_FAILS(kInvalidArgument, "the id -1", run(-1));
  EXPECT_FAILS(kInvalidArgument, "a label is 3, but the classes are 0 to 2", run(3));
  EXPECT_FAILS(kInvalidArgument, "cannot be split into [1, 1]", layers::split(rows, {1, 1}));
  EXPECT_FAILS(kInvalidArgument, "not an order", layers::transpose(rows, {0, 0}));
  EXPECT_FAILS(kInvalidArgument, "inner dimensions differ",
               layers::matmul(rows, layers::data("y", {4, 2})));
}

TEST_F(Layers, DropoutHasANewMaskEachStepAndNoneInTesting) {
  const Variable x = layers::fill_constant({1, 1000}, kFloat32, 1);
  const std::vector<Variable> outputs = {layers::dropout(x, 0.25),
                                         layers::dropout(x, 0.25, {.upscale_in_train = true})};
  executor_.run(default_startup_program());
  const Numbers first = numbers_in(executor_.run(default_main_program(), {}, outputs)[0]);
  EXPECT_NEAR(std::ranges::count(first, 0), 250, 50);
  EXPECT_NE(numbers_in(executor_.run(default_main_program(), {}, outputs)[0]), first);
  const std::vector<Tensor> tested = executor_.run(default_main_program().clone(true), {}, outputs);
  EXPECT_EQ(numbers_in(tested[0]), Numbers(1000, 0.75));
  EXPECT_EQ(numbers_in(tested[1]), Numbers(1000, 1));
  EXPECT_EQ(global_scope().get("dropout_step_0").item(), 2);
}

TEST_F(Layers, ClippingByNormTreatsEachParameterAlone) {
  const Variable large =
      layers::create_parameter({4}, kFloat64, {"large", initializer::constant(0)});
  const Variable small =
      layers::create_parameter({4}, kFloat64, {"small", initializer::constant(0)});
  SGD({.learning_rate = 1, .grad_clip = {.norm = 4}})
      .minimize(layers::reduce_sum(layers::elementwise_add(layers::scale(large, 10), small)));
  executor_.run(default_startup_program());
  executor_.run(default_main_program());
  EXPECT_EQ(numbers_in(global_scope().get("large")), Numbers(4, -2));
  EXPECT_EQ(numbers_in(global_scope().get("small")), Numbers(4, -1));
}

TEST(Schedules, GiveTheirFormulasValues) {
  const auto expect = [](const LearningRate& rate, const std::map<int64_t, double>& values) {
    for (const auto& [step, value] : values)
      EXPECT_NEAR(rate.at(step), value, 1e-12) << "at " << step;
  };
  expect(exponential_decay(8, 2, 0.25), {{0, 8}, {1, 4}, {4, 0.5}});
  expect(exponential_decay(8, 2, 0.25, true), {{1, 8}, {3, 2}});
  expect(natural_exp_decay(2, 10, 5), {{2, 2 / M_E}});
  expect(inverse_time_decay(6, 2, 4, true), {{1, 6}, {3, 1.2}});
  expect(polynomial_decay(9, 4, 1, 2), {{0, 9}, {2, 3}, {4, 1}, {99, 1}});
  expect(piecewise_decay({2, 5}, {3, 2, 1}), {{1, 3}, {2, 2}, {4, 2}, {5, 1}});
  expect(noam_decay(16, 4, 2), {{0, 0.0625}, {3, 0.25}, {15, 0.125}});
  expect(cosine_decay(2, 10, 2), {{9, 2}, {10, 1}, {20, 0}, {99, 0}});
  expect(linear_lr_warmup(exponential_decay(8, 4, 0.5), 4, 0, 2), {{0, 0}, {3, 1.5}, {4, 4}});
  EXPECT_FAILS(kInvalidArgument, "number of steps is 0", exponential_decay(1, 0, 0.5));
  EXPECT_FAILS(kInvalidArgument, "one more value", piecewise_decay({1}, {1}));
}

TEST_F(Layers, OptimizersRefuseBadOptionsAndASecondCall) {
  EXPECT_FAILS(kInvalidArgument, "learning_rate is -1", SGD({.learning_rate = -1}));
  EXPECT_FAILS(kInvalidArgument, "learning_rate is nan", Adagrad({.learning_rate = NAN}));
  EXPECT_FAILS(kInvalidArgument, "beta1 is 1", Adam({.beta1 = 1}));
  const Variable y = layers::fc(layers::data("x", {-1, 3}), 1);
  EXPECT_FAILS(kInvalidArgument, "layers::mean", SGD().minimize(y));
  const Variable loss = layers::mean(y);
  SGD().minimize(loss);
  EXPECT_FAILS(kFailedPrecondition, "already has a backward pass", SGD().minimize(loss));
}

}  // namespace
}  // namespace flotilla

#include <cmath>

#include "flotilla/runtime/prepared_block.h"
#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

using Layers = ProgramTest;

TEST_F(Layers, RefuseBadShapesAndTypesWhenTheyAreAdded) {
  const Variable x = layers::data("x", {-1, 3});
  const Variable y = layers::data("y", {-1, 4});
  const Variable wide = layers::data("wide", {-1, 3}, kFloat64);
  EXPECT_FAILS(kInvalidArgument, "[-1, 4] does not fit X of [-1, 3]",
               layers::elementwise_add(x, y));
  EXPECT_FAILS(kInvalidArgument, "float64", layers::elementwise_add(x, wide));
  EXPECT_FAILS(kInvalidArgument, "int64 ids", layers::sparse_embedding(x, 4));
  EXPECT_FAILS(kInvalidArgument, "'x'", layers::sequence_pool(x, "sum"));
  EXPECT_FAILS(kInvalidArgument, "relu, sigmoid, tanh", layers::fc(x, 2, {.act = "rleu"}));
  EXPECT_FAILS(kInvalidArgument, "must be positive", layers::fc(x, 0));
  EXPECT_FAILS(kInvalidArgument, "already has a variable 'x'", layers::data("x", {1}));
  EXPECT_THAT(op_types(default_main_program().global_block()), IsEmpty());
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

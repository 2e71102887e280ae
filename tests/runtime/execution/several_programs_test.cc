// Programs and scopes that exist side by side are never taken for each other.
#include <thread>

#include "flotilla/ops/layers.h"
#include "flotilla/ops/optimizer.h"
#include "flotilla/runtime/parallel_executor.h"
#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

using SideBySide = ProgramTest;

Feed one_input() { return {{"x", Tensor::from<float>({1, 1}, {1})}}; }

TEST_F(SideBySide, AnExecutorFollowsALaterScopeGuardUnlessItWasGivenAScope) {
  const Variable weight = layers::create_parameter({1}, kFloat32, {"w"});
  const Scope first = global_scope();
  global_scope().set("w", Tensor::from<float>({1}, {1}));
  Executor bound(CPUPlace(), first);
  ParallelExecutor threads({.num_places = 2});
  const auto fetched_by = [&](Executor& executor) {
    return executor.run(weight.program(), {}, {weight})[0].item();
  };
  {
    const ScopeGuard guard{Scope()};
    global_scope().set("w", Tensor::from<float>({1}, {2}));
    EXPECT_EQ(fetched_by(executor_), 2);
    EXPECT_EQ(threads.run({weight})[0].item(), 2);
    EXPECT_EQ(fetched_by(bound), 1);
  }
  EXPECT_EQ(fetched_by(executor_), 1);
  std::jthread([&] { EXPECT_EQ(fetched_by(executor_), 1); }).join();
}

// A program of its own that trains one layer, which starts at `weight`.
struct OneLayer {
  explicit OneLayer(double weight) {
    const ProgramGuard guard(main, startup);
    const Variable x = layers::data("x", {-1, 1});
    output.push_back(layers::mean(
        layers::fc(x, 1, {.param_attr = {.initializer = initializer::constant(weight)}})));
    SGD({.learning_rate = piecewise_decay({1}, {0.25, 0})}).minimize(output[0]);
    Executor().run(startup);
  }

  double step() const { return Executor().run(main, one_input(), output)[0].item(); }

  Program main;
  Program startup;
  std::vector<Variable> output;
};

TEST_F(SideBySide, ProgramsShareNoUnnamedParameterAndNoStepCount) {
  const OneLayer one(1);
  const OneLayer other(5);
  EXPECT_THAT((Numbers{one.step(), other.step(), one.step(), other.step()}),
              ElementsAre(1, 5, 0.5, 4.5));
}

TEST_F(SideBySide, ProgramsThatAreBuiltUnderAUniqueNameGuardShareAll) {
  const auto build = [] {
    const UniqueNameGuard guard;
    return OneLayer(1);
  };
  const OneLayer one = build();
  const OneLayer other = build();
  EXPECT_THAT((Numbers{one.step(), other.step()}), ElementsAre(1, 0.5));
}

TEST_F(SideBySide, AnotherProgramsVariableIsFetchedOnlyIfItIsTheSame) {
  const Variable x = layers::data("x", {-1, 1});
  const Variable doubled = layers::scale(x, 2);
  const Program clone = default_main_program().clone(true);
  const Variable own = layers::scale(doubled, 3);
  const ProgramGuard guard(clone);
  const Variable foreign = layers::scale(clone.global_block().var(doubled.name()), 5);
  ASSERT_EQ(foreign.name(), own.name());
  EXPECT_EQ(executor_.run(clone, one_input(), {doubled})[0].item(), 2);
  EXPECT_EQ(executor_.run(own.program(), one_input(), {own})[0].item(), 6);
  EXPECT_FAILS(kInvalidArgument, "another program's variable",
               executor_.run(own.program(), one_input(), {foreign}));
  EXPECT_FAILS(kInvalidArgument, "another program's variable",
               ParallelExecutor({clone}).run({own}, one_input()));
}

TEST_F(SideBySide, ASecondUseOfAParameterCannotChangeItsOptions) {
  const ParamAttr first = {
      .name = "w", .initializer = initializer::constant(1), .learning_rate = 2};
  layers::create_parameter({1}, kFloat32, first);
  const auto use_again = [](const ParamAttr& attr) {
    layers::create_parameter({1}, kFloat32, attr);
  };
  use_again(first);
  use_again({"w"});
  EXPECT_FAILS(kInvalidArgument, "another initializer", use_again({"w", initializer::constant(2)}));
  EXPECT_FAILS(kInvalidArgument, "another learning_rate",
               use_again({.name = "w", .learning_rate = 3}));
  EXPECT_FAILS(kInvalidArgument, "another regularizer",
               use_again({.name = "w", .regularizer = Regularizer{.l2 = 1}}));
  EXPECT_FAILS(kInvalidArgument, "another trainable", use_again({.name = "w", .trainable = false}));
  const Variable ids = layers::data("ids", {-1, 1}, kInt64);
  layers::sparse_embedding(ids, 2, {.param_attr = {"table"}});
  EXPECT_FAILS(
      kInvalidArgument, "another max_rows",
      layers::sparse_embedding(ids, 2, {.param_attr = {"table"}, .limits = {.max_rows = 9}}));
}

}  // namespace
}  // namespace flotilla

#include "flotilla/runtime/tensor/host_memory.h"
#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

class Execution : public ProgramTest {
 protected:
  static Feed batch(int64_t rows) {
    return {{"x", tensor_of(kFloat32, {rows, 3}, random_numbers(rows * 3, rows))}};
  }

  Variable hidden_ =
      layers::fc(layers::data("x", {-1, 3}), 4, {.act = "tanh", .param_attr = {"w"}});
  Variable loss_ = layers::mean(hidden_);
  Program main_ = default_main_program();
};

TEST_F(Execution, ARefusedLayerLeavesTheProgramAbleToRun) {
  executor_.run(default_startup_program());
  EXPECT_FAILS(kInvalidArgument, "not from 0 to 1", layers::dropout(hidden_, 1.5));
  EXPECT_NO_THROW(executor_.run(main_, batch(2), {loss_}));
}

TEST_F(Execution, ATableCannotBeSetAndItsPaddingMayCountFromTheEnd) {
  const Variable rows =
      layers::embedding(layers::data("ids", {-1, 1}, kInt64), {10, 1},
                        {.param_attr = {"table", initializer::constant(1)}, .padding_idx = -1});
  executor_.run(default_startup_program());
  EXPECT_FAILS(kInvalidArgument, "sparse table",
               global_scope().set("table", Tensor(kFloat32, {10, 1})));
  EXPECT_THAT(
      numbers_in(executor_.run(main_, {{"ids", Tensor::from<int64_t>({2, 1}, {8, 9})}}, {rows})[0]),
      ElementsAre(1, 0));
}

TEST_F(Execution, NamesWhatIsMissingOrWrong) {
  EXPECT_FAILS(kFailedPrecondition, "run the startup program first",
               executor_.run(main_, batch(2), {loss_}));
  executor_.run(default_startup_program());
  EXPECT_FAILS(kInvalidArgument, "the feed has no 'x'", executor_.run(main_, {}, {loss_}));
  EXPECT_FAILS(kInvalidArgument, "no variable 'y'",
               executor_.run(main_, {{"y", Tensor()}}, {loss_}));
  EXPECT_FAILS(kInvalidArgument, "float32[2, 4]",
               executor_.run(main_, {{"x", Tensor(kFloat32, {2, 4})}}, {loss_}));
  EXPECT_FAILS(kInvalidArgument, "float64[2, 3]",
               executor_.run(main_, {{"x", Tensor(kFloat64, {2, 3})}}, {loss_}));
  global_scope().set("w", Tensor(kFloat32, {1}));
  EXPECT_FAILS(kInvalidArgument, "'w' should be float32[3, 4]",
               executor_.run(main_, batch(2), {loss_}));
}

TEST_F(Execution, AFetchedTensorNeverChanges) {
  SGD({.learning_rate = 1}).minimize(loss_);
  executor_.run(default_startup_program());
  const std::vector<Variable> fetches = {hidden_, main_.global_block().var("w")};
  const std::vector<Tensor> first = executor_.run(main_, batch(2), fetches);
  const Numbers hidden = numbers_in(first[0]);
  const Numbers weights = numbers_in(first[1]);
  const std::vector<Tensor> second = executor_.run(main_, batch(2), fetches);
  EXPECT_NE(numbers_in(second[0]), hidden);
  EXPECT_NE(numbers_in(second[1]), weights);
  EXPECT_EQ(numbers_in(first[0]), hidden);
  EXPECT_EQ(numbers_in(first[1]), weights);
}

TEST_F(Execution, AnEditTakesEffectOnTheNextRun) {
  executor_.run(default_startup_program());
  const auto loss = [&] { return executor_.run(main_, batch(2), {loss_}).front().item(); };
  const double untrained = loss();
  EXPECT_EQ(loss(), untrained);
  SGD({.learning_rate = 1}).minimize(loss_);
  executor_.run(default_startup_program());
  EXPECT_EQ(loss(), untrained);
  EXPECT_LT(loss(), untrained);
}

TEST_F(Execution, KeepsTheScopeThatItWasGiven) {
  const Scope original = global_scope();
  const ScopeGuard other{Scope()};
  Executor(CPUPlace(), original).run(default_startup_program());
  EXPECT_TRUE(original.has("w"));
  EXPECT_FALSE(global_scope().has("w"));
}

TEST_F(Execution, ASteadyStepAllocatesNoTensorMemory) {
  Adam().minimize(loss_);
  executor_.run(default_startup_program());
  const auto steps = [&] {
    for (const int64_t rows : {500, 37, 500, 499})
      executor_.run(main_, batch(rows), {loss_, hidden_});
  };
  steps();
  steps();
  const int64_t allocations = system_allocation_count();
  steps();
  EXPECT_EQ(system_allocation_count(), allocations);
}

TEST_F(Execution, GradientsStopWhereAsked) {
  main_.global_block().var("w").set_stop_gradient(true);
  const std::vector<ParameterGradient> gradients = backward(loss_);
  ASSERT_EQ(gradients.size(), 1);
  EXPECT_EQ(gradients[0].gradient.name(), "fc_0.b_0@GRAD");
}

}  // namespace
}  // namespace flotilla

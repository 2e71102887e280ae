#include "flotilla/tests/support/random_model.h"

namespace flotilla {
namespace {

using ParallelExecution = ProgramTest;

// Returns every fetch of every training step, and then of a test. With 0 threads it uses an
// Executor.
Numbers trace(int seed, int threads) {
  const FreshDefaults defaults;
  RandomModel model(seed);
  const Program test = default_main_program().clone(true);
  const Optimizer optimizer = seed % 2 == 0
                                  ? model.optimizer()
                                  : SGD({.learning_rate = 0.5, .grad_clip = {.global_norm = 0.1}});
  optimizer.minimize(model.loss());
  const std::vector<Variable> fetches = {model.loss(), model.output(),
                                         default_main_program().global_block().var("slot1")};
  Executor executor;
  executor.run(default_startup_program());
  ParallelExecutor trainer({.num_places = std::max(threads, 1)});
  ParallelExecutor tester(
      {.main_program = test, .share_vars_from = &trainer, .num_places = std::max(threads, 1)});
  Numbers all;
  const auto note = [&](const std::vector<Tensor>& fetched) {
    for (const Tensor& tensor : fetched) {
      std::ranges::copy(numbers_in(tensor), std::back_inserter(all));
      all.insert(all.end(), tensor.offsets().begin(), tensor.offsets().end());
    }
  };
  for (const int rows : {10, 1, 7, 0, 2, 9}) {
    const Feed feed = RandomModel::rows(rows * 10, rows);
    const std::vector<Variable> wanted = rows == 7 ? std::vector<Variable>() : fetches;
    note(threads == 0 ? executor.run(default_main_program(), feed, wanted)
                      : trainer.run(wanted, feed));
  }
  const Feed feed = RandomModel::rows(0, 11);
  note(threads == 0 ? executor.run(test, feed, fetches) : tester.run(fetches, feed));
  return all;
}

TEST(ParallelSteps, MatchAnExecutorOnAnyBatch) {
  for (int seed = 0; seed < workload(30, 10); ++seed) {
    const Numbers expected = trace(seed, 0);
    ASSERT_EQ(trace(seed, 1), expected) << "seed " << seed;
    for (const int threads : {2, 3}) {
      ASSERT_THAT(trace(seed, threads), Pointwise(DoubleNear(1e-10), expected))
          << "seed " << seed << ", threads " << threads;
    }
    ASSERT_EQ(trace(seed, 3), trace(seed, 3)) << "seed " << seed;
  }
}

Feed column(const std::vector<float>& x) { return {{"x", Tensor::from({std::ssize(x), 1}, x)}}; }

TEST_F(ParallelExecution, FeedsGivenForEachPlaceAreWeighedByTheirRows) {
  const Variable x = layers::data("x", {-1, 1});
  const Variable w = layers::create_parameter({1}, kFloat32, {"w", initializer::constant(1)});
  const Variable loss = layers::mean(layers::elementwise_mul(x, w));
  SGD({.learning_rate = 1}).minimize(loss);
  executor_.run(default_startup_program());
  ParallelExecutor threads({.num_places = 3});
  const std::vector<Feed> feeds = {column({8}), column({}), column({1, 1, 2})};

  const std::vector<Tensor> merged = threads.run({loss, x, w}, feeds);
  EXPECT_FLOAT_EQ(merged[0].item(), 3);
  EXPECT_THAT(numbers_in(merged[1]), ElementsAre(8, 1, 1, 2));
  EXPECT_FLOAT_EQ(merged[2].item(), -2);

  const std::vector<std::vector<Tensor>> apart = threads.run_unmerged({loss}, feeds);
  ASSERT_EQ(apart[0].size(), 3);
  EXPECT_FLOAT_EQ(apart[0][0].item(), -16);
  EXPECT_EQ(apart[0][1].item(), 0);
}

TEST_F(ParallelExecution, AFailureOnAnyPlaceIsThrownAndUpdatesNothing) {
  const Variable ids = layers::data("ids", {-1, 1}, kInt64);
  layers::data("x", {-1, 1});
  SGD().minimize(layers::mean(layers::embedding(ids, {5, 2}, {{"table"}})));
  executor_.run(default_startup_program());
  ParallelExecutor threads({.num_places = 2});
  EXPECT_FAILS(kInvalidArgument, "the id 9",
               threads.run({}, {{"ids", Tensor::from<int64_t>({2, 1}, {1, 9})}}));
  EXPECT_EQ(global_scope().table_size("table"), 0);
  EXPECT_FAILS(kInvalidArgument, "'ids' has 2 examples, but 'x' has 3",
               threads.run({}, {{"ids", Tensor(kInt64, {2, 1})}, {"x", Tensor(kFloat32, {3, 1})}}));
  EXPECT_FAILS(kInvalidArgument, "2 places, but 1 feeds", threads.run({}, std::vector<Feed>(1)));
  threads.run({}, {{"ids", Tensor::from<int64_t>({2, 1}, {1, 2})}});
  EXPECT_EQ(global_scope().table_size("table"), 2);
}

TEST_F(ParallelExecution, BroadcastsAsAnExecutorDoes) {
  const Variable x = layers::data("x", {-1, 1});
  const Variable with_input = layers::elementwise_add(x, layers::data("y", {-1, 1}));
  const Variable with_constant =
      layers::elementwise_add(x, layers::fill_constant({2, 1}, kFloat32, 5));
  Feed feed = column({1, 2});
  feed["y"] = Tensor::from<float>({1, 1}, {10});
  ParallelExecutor threads({.num_places = 2});
  EXPECT_THAT(numbers_in(threads.run({with_input}, feed)[0]), ElementsAre(11, 12));
  EXPECT_THAT(numbers_in(threads.run({with_constant}, column({1, 2}))[0]), ElementsAre(6, 7));
}

TEST_F(ParallelExecution, PlacesDropOutDifferentElementsAndCountOneStep) {
  const Variable dropped = layers::dropout(layers::data("x", {-1, 1}), 0.5);
  executor_.run(default_startup_program());
  const std::vector<Feed> feeds(2, column(std::vector<float>(50, 1)));
  const std::vector<Tensor> apart =
      ParallelExecutor({.num_places = 2}).run_unmerged({dropped}, feeds)[0];
  EXPECT_NE(numbers_in(apart[0]), numbers_in(apart[1]));
  EXPECT_EQ(global_scope().get("dropout_step_0").item(), 1);
}

TEST_F(ParallelExecution, AChangeToAStoredValueNeverOvertakesARead) {
  const Variable w = layers::create_parameter({1}, kFloat32, {"w", initializer::constant(3)});
  const Variable product = layers::elementwise_mul(layers::data("x", {-1, 1}), w);
  layers::create_parameter({1}, kFloat32, {"other", initializer::constant(3)});
  default_main_program().global_block().append_op(
      {"scale", {{"X", {"other"}}}, {{"Out", {"w"}}}, {{"scale", 2.0}}});
  for (const int places : {1, 2}) {
    executor_.run(default_startup_program());
    EXPECT_THAT(
        numbers_in(ParallelExecutor({.num_places = places}).run({product}, column({1, 2}))[0]),
        ElementsAre(3, 6));
    EXPECT_EQ(global_scope().get("w").item(), 6);
  }
}

TEST_F(ParallelExecution, TakesItsNumberOfPlacesFromCpuNum) {
  setenv("CPU_NUM", "3", 1);
  EXPECT_EQ(ParallelExecutor().device_count(), 3);
  setenv("CPU_NUM", "many", 1);
  EXPECT_FAILS(kConfiguration, "CPU_NUM is 'many'", ParallelExecutor());
  unsetenv("CPU_NUM");
  EXPECT_EQ(ParallelExecutor().device_count(), 1);
}

}  // namespace
}  // namespace flotilla

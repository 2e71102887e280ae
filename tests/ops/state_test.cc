// The layers and optimizers whose effects show over several steps, threads or processes.
#include <cmath>

#include "flotilla/tests/support/on_each_device.h"
#include "flotilla/tests/support/testing.h"
#include "flotilla/tests/support/thread_cluster.h"

namespace flotilla {
namespace {

using State = ProgramTest;
using StateOnDevice = OnEachDevice;
INSTANTIATE_ON_EACH_DEVICE(StateOnDevice);

Feed scored_examples(const std::vector<float>& scores, const std::vector<int64_t>& labels) {
  return {{"scores", Tensor::from({std::ssize(scores), 1}, scores)},
          {"labels", Tensor::from({std::ssize(labels), 1}, labels)}};
}

TEST_P(StateOnDevice, AucCountsEveryThreadsExamplesOverAllStepsOrTheLastFew) {
  for (const std::vector<Place>& places : {std::vector{place()}, {CPUPlace(), CPUPlace()}}) {
    const FreshDefaults defaults;
    const Variable scores = layers::scale(layers::data("scores", {-1, 1}), 1);
    const Variable labels = layers::data("labels", {-1, 1}, kInt64);
    const Auc all = layers::auc(scores, labels, {.num_thresholds = 4});
    const Auc last_two = layers::auc(scores, labels, {.slide_steps = 2});
    Executor().run(default_startup_program());
    ParallelExecutor executor({.places = places});
    const auto step = [&](const Feed& feed) {
      const std::vector<Tensor> values = executor.run({all.value, last_two.value}, feed);
      return Numbers{values[0].item(), values[1].item()};
    };
    EXPECT_EQ(step(scored_examples({0.875, 0.5}, {0, -1})), (Numbers{0, 0}));
    EXPECT_EQ(step(scored_examples({0.75, 0}, {1, 0})), (Numbers{0.75, 0.5}));
    EXPECT_THAT(step(scored_examples({1}, {1})), ElementsAre(0.875, 1));
    EXPECT_THAT(numbers_in(global_scope().get(all.positives.name())), ElementsAre(0, 0, 0, 1, 1));
    EXPECT_FAILS(kInvalidArgument, "1.5, which is not a probability",
                 step(scored_examples({1.5}, {1})));
  }
}

TEST_P(StateOnDevice, BatchNormTestsWithTheAveragesOfTraining) {
  const FreshDefaults defaults;
  const Variable y =
      layers::batch_norm(layers::data("x", {-1, 1}), {.momentum = 0.5, .epsilon = 0});
  const Variable steps = layers::create_global_var({1}, 10, kInt64);
  layers::assign(layers::elementwise_add(steps, layers::fill_constant({}, kInt64, 1)), steps);
  Executor executor(place());
  executor.run(default_startup_program());
  const Feed feed = {{"x", Tensor::from<float>({4, 1}, {0, 2, 4, 10})}};
  executor.run(default_main_program(), feed);
  // The batch has the mean 4 and the variance 14.
  const Numbers tested = numbers_in(executor.run(default_main_program().clone(true), feed, {y})[0]);
  EXPECT_THAT(tested, Pointwise(DoubleNear(1e-6), Numbers{-2 / std::sqrt(7.5), 0,
                                                          2 / std::sqrt(7.5), 8 / std::sqrt(7.5)}));
  EXPECT_EQ(global_scope().get("batch_norm_0.w_1").item(), 2);
  EXPECT_EQ(global_scope().get(steps.name()).item(), 12);
}

// Returns a matrix of three rows after one step on row 0 and one on row 1.
Numbers matrix_after_two_steps(const Optimizer& optimizer, const Place& place) {
  const FreshDefaults defaults;
  const Variable matrix =
      layers::create_embedding_matrix({3, 1}, kFloat64, {"m", initializer::constant(1)});
  optimizer.minimize(layers::reduce_sum(layers::lookup(matrix, layers::data("ids", {-1}, kInt32))));
  Executor executor(place);
  executor.run(default_startup_program());
  for (const int32_t id : {0, 1})
    executor.run(default_main_program(), {{"ids", Tensor::from<int32_t>({2}, {id, id})}});
  return numbers_in(global_scope().get("m"));
}

TEST_P(StateOnDevice, AMatrixsIdleRowsMoveOnlyIfTheOptimizerSaysSo) {
  EXPECT_THAT(matrix_after_two_steps(SGD({.learning_rate = 0.25}), place()),
              ElementsAre(0.5, 0.5, 1));
  EXPECT_THAT(
      matrix_after_two_steps(SGD({.learning_rate = 0.25, .regularization = {.l2 = 2}}), place()),
      ElementsAre(0, -0.25, 0.25));
  EXPECT_THAT(matrix_after_two_steps(Momentum({.learning_rate = 0.25, .momentum = 0.5}), place()),
              ElementsAre(0.25, 0.5, 1));
  const Numbers lazy = matrix_after_two_steps(Adam(), place());
  const Numbers eager = matrix_after_two_steps(Adam({.lazy_mode = false}), place());
  EXPECT_LT(eager[0], lazy[0]);
  EXPECT_EQ(eager[1], lazy[1]);
}

// Each trainer's batch has these examples: id 1 shown twice and clicked, and then ids 1 and 2 shown
// once.
void train_on_shows(Fleet& fleet, const Place& place) {
  const ShowClick counts{layers::data("show", {-1, 1}, kInt64),
                         layers::data("click", {-1, 1}, kInt64), true};
  const Variable rows = layers::sparse_embedding(
      layers::data("ids", {-1, 1}, kInt64, {.lod_level = 1}), 4,
      {.param_attr = {"t", initializer::constant(0.5)}, .dtype = kFloat64, .show_click = counts});
  const Variable features = layers::cvm(rows);
  const Variable loss =
      layers::mean(layers::reduce_sum(layers::sequence_pool(features, "sum"), {1}));
  fleet
      .distributed_optimizer(SGD().with_tables(CtrAccessor({.embed = {.learning_rate = 0.25},
                                                            .embedx = {.learning_rate = 0.25},
                                                            .embedx_threshold = 1})))
      .minimize(loss);
  if (!serve_or_join(fleet)) return;
  const Feed feed = {{"ids", Tensor::from<int64_t>({3, 1}, {1, 1, 2}, {0, 1, 3})},
                     {"show", Tensor::from<int64_t>({2, 1}, {2, 1})},
                     {"click", Tensor::from<int64_t>({2, 1}, {1, 0})}};
  Executor executor(place);
  executor.run(fleet.main_program(), feed);
  const Numbers after = numbers_in(executor.run(fleet.main_program(), feed, {rows})[0]);
  const double n = fleet.worker_num();
  EXPECT_THAT(Numbers(after.begin() + 4, after.end()),
              Pointwise(DoubleNear(1e-12), Numbers{3 * n, n, 1. / 3, 1. / 3, n, 0, 0.25, 0.5}));
  fleet.shrink({.show_click_decay = 0.5, .min_score = 0.15 * n});
  EXPECT_EQ(fleet.table_sizes().at("t"), 1);
  const Numbers tested = numbers_in(
      executor.run(default_main_program().clone(true), {{"ids", feed.at("ids")}}, {features})[0]);
  const double second_step = 0.25 * 2 / 3 * std::sqrt(3 / (3 + 4. / 9));
  EXPECT_THAT(
      Numbers(tested.begin(), tested.begin() + 3),
      Pointwise(DoubleNear(1e-12), Numbers{std::log1p(3 * n), std::log1p(n) - std::log1p(3 * n),
                                           1. / 3 - second_step}));
  fleet.stop_worker();
}

TEST_P(StateOnDevice, ATableCountsShowsAndClicksAndShrinksByTheirScore) {
  for (const int servers : {0, 2})
    ThreadCluster(servers, servers == 0 ? 1 : 2).run([&](Fleet& fleet) {
      train_on_shows(fleet, place());
    });
}

TEST_F(State, ATruncatedNormalIsCutAtTwoDeviations) {
  layers::create_parameter({20'000}, kFloat64, {"w", initializer::truncated_normal(1, 3)});
  executor_.run(default_startup_program());
  double squares = 0;
  for (const double value : numbers_in(global_scope().get("w"))) {
    ASSERT_LE(std::abs(value - 1), 6);
    squares += (value - 1) * (value - 1);
  }
  EXPECT_NEAR(std::sqrt(squares / 20'000), 0.8796 * 3, 0.04);
}

TEST_F(State, WholeNumbersAndBoolsPassThroughShapesWithUnknownSizes) {
  const Variable x = layers::data("x", {-1, -1, -1}, kInt32);
  const Variable flat =
      layers::flatten(layers::unsqueeze(layers::elementwise_mul(x, x), {0}), 1, 2);
  const Variable is_large = layers::greater_than(flat, layers::fill_constant({}, kInt32, 5));
  const Feed feed = {{"x", Tensor::from<int32_t>({2, 1, 2}, {1, 2, 3, 65'536})}};
  const std::vector<Tensor> results =
      executor_.run(default_main_program(), feed, {flat, is_large, layers::shape(flat)});
  EXPECT_THAT(results[0].to_vector<int32_t>(), ElementsAre(1, 4, 9, 0));
  EXPECT_THAT(results[1].to_vector<bool>(), ElementsAre(false, false, true, false));
  EXPECT_THAT(results[2].to_vector<int32_t>(), ElementsAre(1, 2, 2));
}

TEST_F(State, ThreadsGiveTheWholeBatchsResultsWhateverUsesItsSize) {
  const Variable x = layers::data("x", {-1, 1});
  const Variable list = layers::reshape(x, {-1});
  const Size rows = layers::size(x, 0);
  const std::vector<Variable> results = {
      layers::elementwise_add(x, layers::full({rows, 1}, kFloat32, 1)),
      layers::elementwise_div(x, layers::cast(std::get<Variable>(rows), kFloat32)),
      layers::mean(layers::full({rows, rows}, kFloat32, 1)),
      layers::elementwise_sub(x, list),
      layers::range(rows),
      layers::gather(x, layers::cast(list, kInt64)),
      layers::topk(list, 1).values,
      layers::batch_norm(x)};
  executor_.run(default_startup_program());
  const Feed feed = {{"x", Tensor::from<float>({4, 1}, {1, 0, 3, 2})}};
  for (const Variable& result : results) {
    EXPECT_EQ(numbers_in(ParallelExecutor({.num_places = 2}).run({result}, feed)[0]),
              numbers_in(executor_.run(default_main_program(), feed, {result})[0]))
        << result.name();
  }
}

TEST_F(State, TablesHaveTheirOwnOptimizerAndRunningServersTakeARateAndASavedState) {
  for (const int servers : {0, 2}) {
    const TempFolder folder;
    ThreadCluster(servers, servers == 0 ? 1 : 2).run([&](Fleet& fleet) {
      const ParamAttr zeros{.initializer = initializer::constant(0)};
      const Variable row =
          layers::sparse_embedding(layers::data("id", {-1, 1}, kInt64), 1, {zeros});
      const Variable both =
          layers::concat({row, layers::expand(layers::create_parameter({1, 1}, kFloat32, zeros),
                                              {layers::size(row, 0), 1})},
                         1);
      const Optimizer optimizer =
          SGD({.learning_rate = stored_rate(2)})
              .with_tables(Momentum({.learning_rate = 20, .momentum = 0.5}));
      fleet.distributed_optimizer(optimizer).minimize(layers::mean(both));
      if (!serve_or_join(fleet)) return;
      Executor executor;
      const auto step = [&] {
        return numbers_in(executor.run(fleet.main_program(),
                                       {{"id", Tensor::from<int64_t>({1, 1}, {7})}}, {both})[0]);
      };
      step();
      fleet.barrier_worker();
      if (fleet.is_first_worker()) fleet.save_persistables(folder / "state");
      fleet.barrier_worker();
      global_scope().set("learning_rate_0", Tensor::from<float>({1}, {4}));
      EXPECT_THAT(step(), ElementsAre(-10, -1));
      EXPECT_THAT(step(), ElementsAre(-25, -3));
      fleet.load_model(folder / "state");
      EXPECT_THAT(step(), ElementsAre(-10, -1));
      EXPECT_THAT(step(), ElementsAre(-25, -2));
      fleet.stop_worker();
    });
  }
}

}  // namespace
}  // namespace flotilla

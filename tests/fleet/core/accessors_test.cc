// Tables that a CtrAccessor trains: its rules, its counts, and the saves that leave rows out.
#include <cmath>

#include "flotilla/tests/support/testing.h"
#include "flotilla/tests/support/thread_cluster.h"

namespace flotilla {
namespace {

using Ids = std::vector<int64_t>;
using Numbers = std::vector<double>;
using ::testing::DoubleNear;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Pointwise;

Tensor column_of(const Ids& ids) { return Tensor::from({std::ssize(ids), 1}, ids); }

Numbers row_of(const std::string& table, int64_t id, const Scope& scope = global_scope()) {
  return scope.get_rows(table, column_of({id})).to_vector<double>();
}

// Tables "a" and "b", whose weights start as 0.5. Each example's loss is the sum of its weights in
// "b", and of those in "a" times 1, 2 and 3.
struct TwoTables {
  Variable rows_of(const char* name) const {
    return layers::sparse_embedding(
        ids, 3, {.param_attr = {name, initializer::constant(0.5)}, .dtype = kFloat64});
  }

  Variable ids = layers::data("ids", {-1, 1}, kInt64);
  Variable factors = layers::create_parameter(
      {3}, kFloat64,
      {.name = "factors",
       .initializer = initializer::values(Tensor::from<double>({3}, {1, 2, 3})),
       .trainable = false});
  Variable sums = layers::reduce_sum(
      layers::elementwise_add(layers::elementwise_mul(rows_of("a"), factors), rows_of("b")), {1});
  Variable loss = layers::mean(sums);
};

// Two sync steps, in each of which the job sees id 1 four times and id 2 twice. Returns id 1's row.
Numbers row_after_two_steps(const RowRule& rule, int servers, int threads) {
  Numbers row;
  ThreadCluster(servers, servers == 0 ? 1 : 2).run([&](Fleet& fleet) {
    const TwoTables model;
    const CtrAccessor accessor({.embed = rule, .embedx = rule});
    fleet.distributed_optimizer(SGD({.learning_rate = 0.75}).with_tables(accessor, {"a"}))
        .minimize(model.loss);
    if (!serve_or_join(fleet)) return;
    const Ids ids = servers == 0 ? Ids{1, 1, 1, 2, 1, 2}
                                 : (fleet.is_first_worker() ? Ids{1, 1} : Ids{1, 2, 1, 2});
    ParallelExecutor executor(
        {.main_program = fleet.main_program(), .places = std::vector<Place>(threads, CPUPlace())});
    for (int step = 0; step < 2; ++step) executor.run({}, {{"ids", column_of(ids)}});
    fleet.barrier_worker();
    EXPECT_THAT(row_of("b", 1), Each(DoubleNear(0.5 - 2 * 0.75 * 4 / 6, 1e-12)));
    if (fleet.is_first_worker()) row = row_of("a", 1);
    fleet.stop_worker();
  });
  return row;
}

TEST(Accessor, EachRuleFollowsItsFormulaOnAnyThreadsAndServers) {
  const auto adagrad = [](double h, double squares) {
    return 0.5 - 0.05 * h * (1 + std::sqrt(3 / (3 + squares)));
  };
  const std::pair<RowRule, Numbers> cases[] = {
      {{.name = "sgd", .min_weight = -0.5}, {0.5 - 0.1 * 4, 0.5 - 0.1 * 8, -0.5}},
      {{.name = "adagrad"}, {adagrad(1, 1), adagrad(2, 6.5), adagrad(3, 6.5)}},
      {{.name = "std_adagrad"}, {adagrad(1, 1), adagrad(2, 4), adagrad(3, 9)}},
      {{.name = "adam", .epsilon = 1e-20}, {0.4, 0.4, 0.4}}};
  for (const auto& [rule, expected] : cases) {
    for (const auto& [servers, threads] : {std::pair(0, 1), {0, 2}, {2, 1}, {1, 2}}) {
      EXPECT_THAT(row_after_two_steps(rule, servers, threads),
                  Pointwise(DoubleNear(1e-12), expected))
          << rule.name << " with " << servers << " servers and " << threads << " threads";
    }
  }
}

TEST(Accessor, WithAnInitialRangeTheOtherWeightsAreZerosUntilTheyAreEarned) {
  const FreshDefaults defaults;
  const TwoTables model;
  const CtrAccessor accessor(
      {.embedx = {.learning_rate = 0}, .embedx_threshold = 0.15, .initial_range = 0.01});
  SGD().with_tables(accessor).minimize(model.loss);
  Executor executor;
  executor.run(default_startup_program());
  executor.run(default_main_program(), {{"ids", column_of({1, 1, 2})}});
  EXPECT_THAT(row_of("a", 2), ElementsAre(DoubleNear(-0.05, 1e-12), 0, 0));
  const Numbers earned = row_of("a", 1);
  EXPECT_NE(earned[1], earned[2]);
  EXPECT_THAT(std::span(earned).subspan(1), Each(DoubleNear(0, 0.01)));
}

TEST(Accessor, BadSettingsAreRefused) {
  const FreshDefaults defaults;
  const TwoTables model;
  EXPECT_FAILS(kInvalidArgument, "'rmsprop' is not", CtrAccessor({.embed = {.name = "rmsprop"}}));
  EXPECT_FAILS(kInvalidArgument, "names 'c'",
               SGD().with_tables(CtrAccessor(), {"c"}).minimize(model.loss));
}

// Returns those of the ids 1 to 4 that have a row in the scope's "a".
Ids ids_in(const Scope& scope) {
  Ids ids = {1, 2, 3, 4};
  std::erase_if(ids, [&](int64_t id) { return row_of("a", id, scope)[0] == 0; });
  return ids;
}

void save_a_base_and_deltas(Fleet& fleet, const TempFolder& folder) {
  const TwoTables model;
  fleet.distributed_optimizer(SGD().with_tables(CtrAccessor({.score = {1, 1}}), {"a"}))
      .minimize(model.loss);
  if (!serve_or_join(fleet)) return;
  const auto train = [&](const Ids& ids) {
    Executor().run(fleet.main_program(), {{"ids", column_of(ids)}});
  };
  const auto save = [&](const char* name, double min_new_score) {
    const RowFilters filters = {
        {"a",
         {.unseen_periods = 2, .min_score = 2, .min_new_score = min_new_score, .score = {1, 1}}}};
    fleet.save_inference_model(folder.path() / name, {model.ids}, {model.sums},
                               {.row_filters = filters});
    fleet.save_persistables(folder.path() / "state" / name, filters);
    fleet.mark_saved(filters);
  };
  // Returns the ids that a save adds to an empty table.
  const auto saved_ids = [&](const char* name) {
    InferenceModel loaded = load_inference_model(folder.path() / "base");
    loaded.scope.shrink_table("a", {.min_count = 1000});
    load_persistables(folder.path() / name, loaded.program, loaded.scope);
    return ids_in(loaded.scope);
  };

  train({1, 1, 2, 2, 3});
  save("base", 0);
  EXPECT_THAT(saved_ids("base"), ElementsAre(1, 2));
  // Id 3 keeps the new score that the base did not take, and id 2 has too little.
  train({1, 1, 2, 3, 4});
  save("first", 2);
  EXPECT_THAT(saved_ids("first"), ElementsAre(1, 3));
  train({2});
  save("second", 2);
  EXPECT_THAT(saved_ids("second"), ElementsAre(2));

  const InferenceModel served = load_inference_model(folder.path() / "base");
  for (const char* delta : {"first", "second"})
    load_persistables(folder.path() / delta, served.program, served.scope);
  for (const int64_t id : {1, 2, 3}) EXPECT_EQ(row_of("a", id, served.scope), row_of("a", id));
  EXPECT_FAILS(kInvalidArgument, "is a delta", load_inference_model(folder.path() / "first"));
  EXPECT_FAILS(kInvalidArgument, "no table has that name",
               fleet.save_persistables(folder.path(), {{"c", {}}}));

  // The counts and the rules' states are saved too, so training goes on as it would have.
  train({1, 2, 3});
  const Numbers expected = row_of("a", 2);
  for (const char* name : {"base", "first", "second"})
    fleet.load_model(folder.path() / "state" / name);
  train({1, 2, 3});
  EXPECT_EQ(row_of("a", 2), expected);
  fleet.shrink_table("a", {.min_score = 4.5, .score = {1, 1}});
  EXPECT_THAT(ids_in(global_scope()), ElementsAre(1, 2));
  fleet.shrink_table("a");
  save("stale", 0);
  EXPECT_THAT(saved_ids("stale"), ElementsAre());
  EXPECT_EQ(fleet.table_sizes().at("b"), 4);
  fleet.stop_worker();
}

TEST(Accessor, ABaseLeavesOutRareRowsAndADeltaThoseThatHardlyChanged) {
  for (const int servers : {0, 2}) {
    const TempFolder folder;
    ThreadCluster(servers, 1).run([&](Fleet& fleet) { save_a_base_and_deltas(fleet, folder); });
  }
}

}  // namespace
}  // namespace flotilla

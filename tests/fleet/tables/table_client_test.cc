#include "flotilla/tests/support/testing.h"
#include "flotilla/tests/support/thread_cluster.h"

namespace flotilla {
namespace {

using IdList = std::vector<int64_t>;
using Floats = std::vector<float>;

// Rows start as ones, and a step subtracts their gradients.
std::vector<TableGroup> tables_of_ones(int64_t width = 1) {
  return {{SGD({.learning_rate = 1}), {{"a", width, kFloat32, initializer::constant(1)}}},
          {SGD({.learning_rate = 2}), {{"b", width, kFloat64, initializer::constant(1)}}}};
}

Numbers rows_in(TableClient& tables, const std::string& name, const IdList& ids) {
  return numbers_in(tables.look_up(name, {ids}, ReadFor::kTesting));
}

// The parameter is the number of servers.
class TableClients : public ::testing::TestWithParam<int> {
 protected:
  using Work = std::function<void(Fleet&, TableClient&)>;

  static void run(int servers, int trainers, const Work& work) {
    ThreadCluster(servers, trainers).run([&](Fleet& fleet) {
      if (fleet.is_server()) {
        serve_tables(fleet);
        return;
      }
      TableClient tables(fleet);
      work(fleet, tables);
      fleet.stop_worker();
    });
  }

  TempFolder folder_;
};

INSTANTIATE_TEST_SUITE_P(Servers, TableClients, ::testing::Values(0, 2));

TEST_P(TableClients, SumBagsAndApplyTheirGradients) {
  run(GetParam(), 1, [](Fleet& fleet, TableClient& tables) {
    tables.open(tables_of_ones());
    const IdList ids = {INT64_MIN, 7, 0, 7};
    const IdList offsets = {0, 3, 3, 4};
    const IdBags bags{ids, offsets, 0};
    EXPECT_THAT(numbers_in(tables.look_up("a", bags)), ElementsAre(2, 0, 1));
    EXPECT_THAT(rows_in(tables, "a", ids), ElementsAre(0, 0, 0, 0));
    tables.add_gradient("a", bags, Floats{10, 20, 30});
    tables.add_gradient("a", {IdList{7}}, Floats{2});
    tables.step(0.5);
    EXPECT_THAT(rows_in(tables, "a", ids), ElementsAre(-4, -20, 0, -20));
    EXPECT_EQ(fleet.table_sizes(), (std::map<std::string, int64_t>{{"a", 2}, {"b", 0}}));

    tables.set_rate_factor(0.25);
    tables.add_gradient("b", {IdList{3}}, Numbers{8});
    tables.step();
    EXPECT_THAT(rows_in(tables, "b", {3}), ElementsAre(-3));
  });
}

TEST_P(TableClients, RefuseBadArgumentsAndGoOn) {
  run(GetParam(), 1, [](Fleet&, TableClient& tables) {
    const IdList ids = {1, 2};
    EXPECT_FAILS(kFailedPrecondition, "only from open", tables.look_up("a", {ids}));
    EXPECT_FAILS(kInvalidArgument, "no tables", tables.open({}));
    EXPECT_FAILS(kInvalidArgument, "name of its own", tables.open({{SGD(), {{"a", 1}, {"a", 1}}}}));
    tables.open(tables_of_ones());
    EXPECT_FAILS(kInvalidArgument, "no table named 'c'", tables.look_up("c", {ids}));
    for (const IdList& offsets : {IdList{1, 2}, IdList{0, 3}, IdList{0, 2, 1, 2}})
      EXPECT_FAILS(kInvalidArgument, "offsets", tables.look_up("a", {ids, offsets}));
    EXPECT_FAILS(kInvalidArgument, "1 elements", tables.add_gradient("a", {ids}, Floats{1}));
    EXPECT_FAILS(kInvalidArgument, "float64", tables.add_gradient("b", {ids}, Floats{1, 1}));
    tables.add_gradient("a", {ids}, Floats{1, NAN});
    EXPECT_FAILS(kBadData, "'a' became NaN", tables.step());
    tables.step();
    EXPECT_THAT(rows_in(tables, "a", ids), ElementsAre(0, 0));
  });
}

TEST_P(TableClients, ResumeAndLoadOnAnotherNumberOfServers) {
  const TableCheckpoints checkpoints{folder_ / "checkpoints"};
  const std::string state("bytes\0\xff", 7);
  run(GetParam(), 1, [&](Fleet&, TableClient& tables) {
    tables.open(tables_of_ones(), 0, checkpoints);
    EXPECT_EQ(tables.resume(), std::nullopt);
    tables.add_gradient("a", {IdList{5}}, Floats{3});
    tables.step();
    tables.save_checkpoint(state);
    tables.save(folder_ / "saved", {{"renamed", "a"}}, state);
  });
  EXPECT_EQ(TableClient::saved_state(folder_ / "saved"), state);
  run(3, 1, [&](Fleet&, TableClient& tables) {
    tables.open(tables_of_ones(), 0, checkpoints);
    EXPECT_EQ(tables.resume(), state);
    tables.add_gradient("a", {IdList{5, 6}}, Floats{3, 3});
    tables.step();
    EXPECT_FAILS(kInvalidArgument, "float64", tables.load(folder_ / "saved", {{"renamed", "b"}}));
    EXPECT_THAT(rows_in(tables, "a", {5, 6}), ElementsAre(-5, -2));
    tables.load(folder_ / "saved", {{"renamed", "a"}});
    EXPECT_THAT(rows_in(tables, "a", {5, 6}), ElementsAre(-2, 0));
  });
}

TEST_F(TableClients, ASyncStepAveragesTheTrainersAndEndsWhatWasFetched) {
  run(2, 2, [](Fleet& fleet, TableClient& tables) {
    tables.open(tables_of_ones());
    const IdList ids = {9, fleet.worker_index()};
    const BatchIds batch({{"a", ids}, {"b", ids}});
    tables.fetch(batch, batch);
    EXPECT_THAT(numbers_in(tables.look_up("a", {ids})), ElementsAre(1, 1));
    EXPECT_THAT(numbers_in(tables.look_up("b", {IdList{9}})), ElementsAre(1));
    EXPECT_EQ(tables.missed_look_ups(), 0);
    EXPECT_THAT(numbers_in(tables.look_up("a", {IdList{9, 4}})), ElementsAre(1, 1));
    EXPECT_EQ(tables.missed_look_ups(), 1);
    tables.add_gradient("a", {ids}, Floats{4, 4});
    tables.step();
    EXPECT_THAT(numbers_in(tables.look_up("a", {ids})), ElementsAre(-3, -1));

    // A read that was begun when a step ended must not hide what is set after that.
    tables.fetch(batch, batch);
    tables.step();
    tables.set_rows("a", Tensor::from<int64_t>({1}, {9}), Tensor::from<float>({1, 1}, {5}));
    tables.fetch(batch, batch);
    EXPECT_THAT(numbers_in(tables.look_up("a", {ids})), ElementsAre(5, -1));
    tables.add_gradient("a", {ids}, Floats{2, 2});
    tables.step();
    tables.fetch(batch);
    EXPECT_THAT(numbers_in(tables.look_up("a", {ids})), ElementsAre(3, -2));
  });
}

TEST_F(TableClients, ServersHearOfATrainerThatEndsBeforeItHasTables) {
  const ThreadCluster cluster(1, 1);
  std::future<void> server = ThreadCluster::start(cluster.role(Role::kServer, 0), [](Fleet& fleet) {
    serve_tables(fleet, {.timeout_seconds = 5});
  });
  ThreadCluster::start(cluster.role(Role::kWorker, 0), [](Fleet& fleet) {
    const TableClient unopened(fleet);
  }).get();
  EXPECT_FAILS(kPeerLost, "trainer 0", server.get());
}

}  // namespace
}  // namespace flotilla

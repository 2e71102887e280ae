// What a program says of its parameters' values takes effect, on a cluster as in a lone process.
#include <fstream>
#include <thread>

#include "flotilla/tests/support/process.h"
#include "flotilla/tests/support/thread_cluster.h"
#include "flotilla/trainer/data/dataset.h"

namespace flotilla {
namespace {

// The score is the id's row times the matrix "w", which servers hold in pieces.
struct ScoringModel {
  ScoringModel()
      : score(layers::fc(layers::sparse_embedding(layers::data("ids", {-1, 1}, kInt64), 4,
                                                  {.param_attr = {"table"}}),
                         1, {.param_attr = {"w"}})),
        loss(layers::mean(layers::square(score))),
        test(default_main_program().clone(true)) {}

  void minimize(Fleet& fleet, Mode mode = Mode::kSync) const {
    fleet.distributed_optimizer(SGD({.learning_rate = 0.001}), {.mode = mode, .min_block_size = 1})
        .minimize(loss);
  }

  static Feed feed() { return {{"ids", Tensor::from<int64_t>({3, 1}, {5, 6, 7})}}; }
  Numbers scores() const { return numbers_in(Executor().run(test, feed(), {score})[0]); }
  static void step(Fleet& fleet) { Executor().run(fleet.main_program(), feed()); }

  static void set_weights(float scale = 1) {
    global_scope().set("w", Tensor::from<float>({4, 1}, {scale, 2 * scale, 3 * scale, 4 * scale}));
  }
  static void set_row(int64_t id, float value) {
    global_scope().set_rows("table", Tensor::from<int64_t>({1}, {id}),
                            Tensor::from<float>({1, 4}, {value, 0, 0, value}));
  }

  Variable score;
  Variable loss;
  Program test;
};

TEST(InitialValues, AParameterThatIsSetReachesTheServers) {
  for (const bool is_before_joining : {true, false}) {
    ThreadCluster(2, 2).run([&](Fleet& fleet) {
      const ScoringModel model;
      model.minimize(fleet);
      if (fleet.is_first_worker() && is_before_joining) ScoringModel::set_weights();
      if (!serve_or_join(fleet)) return;
      if (fleet.is_first_worker() && !is_before_joining) ScoringModel::set_weights();
      fleet.barrier_worker();
      EXPECT_THAT(numbers_in(global_scope().get("w")), ElementsAre(1, 2, 3, 4));
      fleet.stop_worker();
    });
  }
}

TEST(InitialValues, RowsThatAreSetReachTheServersInEveryMode) {
  for (const Mode mode : {Mode::kSync, Mode::kAsync, Mode::kSsp, Mode::kGeo}) {
    for (const int servers : {0, 3}) {
      ThreadCluster(servers, servers == 0 ? 1 : 2).run([&](Fleet& fleet) {
        const ScoringModel model;
        model.minimize(fleet, mode);
        if (fleet.is_worker()) {
          Executor().run(fleet.startup_program());
          ScoringModel::set_weights();
          ScoringModel::set_row(5, 1);
        }
        if (!serve_or_join(fleet)) return;
        if (fleet.worker_index() == fleet.worker_num() - 1) ScoringModel::set_row(6, 2);
        fleet.barrier_worker();
        EXPECT_THAT(model.scores(), ElementsAre(5, 10, 0));
        EXPECT_THAT(
            numbers_in(global_scope().get_rows("table", Tensor::from<int64_t>({2}, {6, 8}))),
            ElementsAre(2, 0, 0, 2, 0, 0, 0, 0));
        EXPECT_EQ(global_scope().table_size("table"), 2);
        EXPECT_FAILS(kInvalidArgument, "the table's rows",
                     global_scope().set_rows("table", Tensor::from<int64_t>({1}, {1}),
                                             Tensor(kFloat32, {1, 3})));
        fleet.barrier_worker();
        ScoringModel::step(fleet);
        fleet.barrier_worker();
        EXPECT_THAT(model.scores()[1], ::testing::AllOf(::testing::Gt(8), ::testing::Lt(10)));
        fleet.stop_worker();
      });
    }
  }
}

TEST(InitialValues, ALateTrainersSameCallDoesNotUndoTraining) {
  std::atomic<bool> has_trained = false;
  ThreadCluster(1, 2).run([&](Fleet& fleet) {
    const ScoringModel model;
    model.minimize(fleet, Mode::kAsync);
    if (!serve_or_join(fleet)) return;
    if (!fleet.is_first_worker())
      wait_until("trainer 0's step", [&] { return has_trained.load(); });
    ScoringModel::set_weights();
    ScoringModel::set_row(5, 1);
    if (fleet.is_first_worker()) ScoringModel::step(fleet);
    EXPECT_THAT(model.scores()[0], ::testing::AllOf(::testing::Gt(4), ::testing::Lt(5)));
    has_trained = true;
    fleet.stop_worker();
  });
}

TEST(InitialValues, InSyncModeASettingThatDependsOnTimingEndsTheJob) {
  const auto run = [](const std::function<void(Fleet&)>& trainer) {
    ThreadCluster(1, 2).run([&](Fleet& fleet) {
      ScoringModel().minimize(fleet);
      if (!serve_or_join(fleet)) return;
      trainer(fleet);
      fleet.barrier_worker();
      fleet.stop_worker();
    });
  };
  EXPECT_FAILS(kPeerLost, "trainer 1 took a step while another trainer set a parameter",
               run([](Fleet& fleet) {
                 if (fleet.is_first_worker()) ScoringModel::set_weights();
                 ScoringModel::step(fleet);
               }));
  EXPECT_FAILS(kPeerLost, "set one parameter to different values", run([](Fleet& fleet) {
                 ScoringModel::set_weights(fleet.is_first_worker() ? 1 : 2);
               }));
  run([](Fleet& fleet) {
    for (const float scale : {1.0F, 2.0F, 1.0F}) ScoringModel::set_weights(scale);
    ScoringModel::step(fleet);
    ScoringModel::set_weights();
    fleet.barrier_worker();
    EXPECT_THAT(numbers_in(global_scope().get("w")), ElementsAre(1, 2, 3, 4));
  });
}

TEST(InitialValues, GiveWayToACheckpoint) {
  const TempFolder folder;
  std::vector<Numbers> scores;
  for (const bool is_resumed : {false, true}) {
    ThreadCluster(2, 1).run([&](Fleet& fleet) {
      const ScoringModel model;
      model.minimize(fleet);
      fleet.keep_checkpoints({.folder = folder.path()});
      if (!serve_or_join(fleet)) return;
      ScoringModel::set_weights();
      ScoringModel::set_row(5, 1);
      EXPECT_EQ(fleet.resume().has_value(), is_resumed);
      if (!is_resumed) ScoringModel::step(fleet);
      fleet.set_position({.rows = 1});
      scores.push_back(model.scores());
      fleet.stop_worker();
    });
  }
  EXPECT_LT(scores[0][0], 5);
  EXPECT_EQ(scores[1], scores[0]);
}

TEST(InitialValues, ASeedMayBeSetAfterMinimize) {
  enum class When { kNever, kBefore, kAfter, kOnTheFleetsProgram };
  const auto loss_with = [](When when, int servers) {
    double result = 0;
    ThreadCluster(servers, 1).run([&](Fleet& fleet) {
      const ScoringModel model;
      const Variable loss =
          layers::mean(layers::square(layers::dropout(layers::fc(model.score, 50), 0.5)));
      const auto set_seeds = [](Program startup, Program main) {
        startup.set_random_seed(7);
        main.set_random_seed(8);
      };
      if (when == When::kBefore) set_seeds(default_startup_program(), default_main_program());
      fleet.distributed_optimizer(SGD()).minimize(loss);
      if (when == When::kAfter) set_seeds(default_startup_program(), default_main_program());
      if (when == When::kOnTheFleetsProgram)
        set_seeds(fleet.startup_program(), fleet.main_program());
      if (!serve_or_join(fleet)) return;
      result = Executor().run(fleet.main_program(), ScoringModel::feed(), {loss})[0].item();
      fleet.stop_worker();
    });
    return result;
  };
  const double seeded = loss_with(When::kBefore, 0);
  EXPECT_NE(loss_with(When::kNever, 0), seeded);
  for (const int servers : {0, 2}) {
    EXPECT_EQ(loss_with(When::kAfter, servers), seeded);
    EXPECT_EQ(loss_with(When::kOnTheFleetsProgram, servers), seeded);
  }
}

int64_t bytes_read_by_this_thread() {
  std::string name;
  int64_t bytes = 0;
  std::ifstream("/proc/thread-self/io") >> name >> bytes;
  return bytes;
}

TEST(InitialValues, AServerReadsThemOnceAndIsWaitedForMeanwhile) {
  const TempFolder folder;
  const auto build = [](Fleet& fleet) {
    const Variable loss = layers::mean(layers::fc(layers::data("x", {-1, 1000}), 1000));
    fleet.distributed_optimizer(SGD(), {.timeout_seconds = 1}).minimize(loss);
  };
  ThreadCluster(0, 1).run([&](Fleet& fleet) {
    build(fleet);
    fleet.init_worker();
    fleet.save_persistables(folder.path());
    fleet.stop_worker();
  });
  const ThreadCluster cluster(1, 1);
  std::future<void> trainer;
  ThreadCluster::start(cluster.role(Role::kServer, 0), [&](Fleet& fleet) {
    build(fleet);
    const int64_t before = bytes_read_by_this_thread();
    fleet.init_server(folder.path());
    EXPECT_LT(bytes_read_by_this_thread() - before, 6'000'000);
    trainer = ThreadCluster::start(cluster.role(Role::kWorker, 0), [&](Fleet& other) {
      build(other);
      other.init_worker();
      other.stop_worker();
    });
    // To a trainer, the time until run_server is like that of loading.
    ASSERT_EQ(trainer.wait_for(std::chrono::seconds(3)), std::future_status::timeout);
    fleet.run_server();
  }).get();
  trainer.get();
}

TEST(Cancel, EndsAWaitForData) {
  const TempFolder folder;
  const std::string rows = folder.write("rows", libsvm_rows(10));
  const DataSchema schema = DataSchema::infer({{rows}}, {.format = "libsvm"});
  const DataFiles stalled = {{rows}, "touch \"$1.waiting\"; sleep 1000"};
  const std::vector<std::function<void(Fleet&)>> waits = {
      [&](Fleet&) { QueueDataset(schema, {.files = stalled}).for_each_batch([](const Batch&) {}); },
      [&](Fleet& fleet) { QueueDataset(schema, {.files = stalled}, fleet).row_count(); },
      [&](Fleet&) { InMemoryDataset(schema, {.files = stalled}).load_into_memory(); }};
  for (const auto& wait : waits) {
    std::filesystem::remove(rows + ".waiting");
    ThreadCluster(0, 1).run([&](Fleet& fleet) {
      ScoringModel().minimize(fleet);
      fleet.init_worker();
      const std::jthread canceller([&] {
        wait_until("the pipe command", [&] { return std::filesystem::exists(rows + ".waiting"); });
        fleet.cancel();
      });
      EXPECT_FAILS(kCancelled, "cancelled", wait(fleet));
    });
  }
}

}  // namespace
}  // namespace flotilla

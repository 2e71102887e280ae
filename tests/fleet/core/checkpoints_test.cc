// Checkpoints through the API.
#include <sys/resource.h>

#include <cmath>
#include <csignal>

#include "flotilla/pserver/checkpoint/files.h"
#include "flotilla/pserver/checkpoint/folder_lease.h"
#include "flotilla/tests/support/random_model.h"
#include "flotilla/tests/support/thread_cluster.h"

namespace flotilla {
namespace {

class FleetCheckpoints : public ::testing::Test {
 protected:
  using Loop = std::function<void(Fleet&, const std::function<double(int64_t step)>& take_step)>;

  // A table and a weight, trained towards `target`.
  void run(int servers, int trainers, const Loop& loop, Mode mode = Mode::kSync,
           int64_t width = 2) const {
    ThreadCluster(servers, trainers).run([&](Fleet& fleet) {
      const Variable rows = layers::sparse_embedding(layers::data("ids", {-1, 1}, kInt64), width,
                                                     {.limits = {.min_count = 2}});
      const Variable loss = layers::mean(
          layers::square_error_cost(layers::fc(rows, 1), layers::data("y", {-1, 1}, kFloat32)));
      fleet.distributed_optimizer(Adam(), {.mode = mode}).minimize(loss);
      fleet.keep_checkpoints({.folder = folder_.path()});
      if (!serve_or_join(fleet)) return;
      Executor executor;
      loop(fleet, [&](int64_t step) {
        const Feed feed = {{"ids", Tensor::from<int64_t>({2, 1}, {step % 3, 7})},
                           {"y", Tensor::from<float>({2, 1}, {target_, 0})}};
        return executor.run(fleet.main_program(), feed, {loss})[0].item();
      });
      fleet.stop_worker();
    });
  }

  static void three_steps(Fleet& fleet, const std::function<double(int64_t)>& take_step) {
    for (Position at = fleet.resume({"the data"}).value_or(Position()); at.rows < 3;) {
      take_step(at.rows++);
      fleet.set_position(at);
    }
  }

  TempFolder folder_;
  float target_ = 1;
};

TEST_F(FleetCheckpoints, AnyModelGoesOnWithTheSameBitsOnAnyServers) {
  const auto outputs = [&](uint64_t seed, const std::vector<std::pair<int, int64_t>>& runs) {
    const TempFolder checkpoints;
    Numbers result;
    for (const auto& [servers, steps] : runs) {
      ThreadCluster(servers, 2).run([&, last = steps](Fleet& fleet) {
        RandomModel model(seed);
        const Program test = default_main_program().clone(true);
        fleet.distributed_optimizer(model.optimizer(), {.min_block_size = 3})
            .minimize(model.loss());
        fleet.keep_checkpoints({.folder = checkpoints.path()});
        if (!serve_or_join(fleet)) return;
        Executor executor;
        for (Position at = fleet.resume().value_or(Position()); at.rows < last;) {
          executor.run(
              fleet.main_program(),
              RandomModel::rows(static_cast<int>(at.rows++) * 8 + fleet.worker_index() * 4, 4));
          fleet.set_position(at);
        }
        fleet.barrier_worker();
        if (fleet.is_first_worker())
          result = numbers_in(executor.run(test, RandomModel::rows(0, 9), {model.output()})[0]);
        fleet.stop_worker();
      });
    }
    EXPECT_EQ(checkpoints_in(checkpoints.path()).size(), runs.size());
    return result;
  };
  for (int seed = 0; seed < workload(12, 4); ++seed)
    EXPECT_EQ(outputs(seed, {{3, 2}, {1, 5}, {2, 7}}), outputs(seed, {{2, 7}})) << seed;
}

TEST_F(FleetCheckpoints, EachTrainerGetsItsOwnPositionBack) {
  run(2, 3, [](Fleet& fleet, const auto& take_step) {
    EXPECT_FALSE(fleet.resume());
    for (int step = 0; step < fleet.worker_index(); ++step) take_step(step);
    fleet.save_checkpoint({5 + fleet.worker_index(), 9, std::string(fleet.worker_index(), '\0')});
  });
  run(1, 3, [](Fleet& fleet, const auto&) {
    const Position at = fleet.resume().value_or(Position());
    EXPECT_EQ(at.epoch, 5 + fleet.worker_index());
    EXPECT_EQ(at.rows, 9);
    EXPECT_EQ(at.state, std::string(fleet.worker_index(), '\0'));
  });
  run(1, 2, [](Fleet& fleet, const auto&) {
    const Position at = fleet.resume().value_or(Position());
    EXPECT_EQ(std::pair(at.epoch, at.rows), (std::pair<int64_t, int64_t>(5, 0)));
  });
  EXPECT_THAT(checkpoints_in(folder_.path()), ElementsAre(1)) << "nothing changed after the first";
}

TEST_F(FleetCheckpoints, NoneHoldsAWeightThatHasOverflowed) {
  const auto overflow_and_save = [&](Fleet& fleet) {
    const Variable rows = layers::sparse_embedding(layers::data("ids", {-1, 1}, kInt64), 2);
    fleet.distributed_optimizer(SGD({.learning_rate = 1e30}))
        .minimize(layers::mean(layers::scale(rows, 1e30)));
    fleet.keep_checkpoints({.folder = folder_.path()});
    if (!serve_or_join(fleet)) return;
    fleet.resume();
    Executor().run(fleet.main_program(), {{"ids", Tensor::from<int64_t>({1, 1}, {7})}});
    fleet.save_checkpoint({});
  };
  EXPECT_FAILS(kBadData, "not finite", ThreadCluster(0, 1).run(overflow_and_save));
  EXPECT_THAT(checkpoints_in(folder_.path()), ::testing::IsEmpty());
}

TEST_F(FleetCheckpoints, NoneIsSavedAtAPositionThatIsOutOfDate) {
  for (const int servers : {0, 2}) {
    run(servers, 1, [](Fleet& fleet, const auto& take_step) {
      three_steps(fleet, take_step);
      take_step(3);
    });
    run(servers, 1, [](Fleet& fleet, const auto& take_step) {
      three_steps(fleet, take_step);
      fleet.shrink();
    });
    EXPECT_THAT(checkpoints_in(folder_.path()), IsEmpty());
  }
}

TEST_F(FleetCheckpoints, AnAsyncTrainerMayStopBeforeAnotherStarts) {
  std::promise<void> first_is_gone;
  const std::shared_future<void> gone = first_is_gone.get_future().share();
  ThreadCluster(2, 2).run([&](Fleet& fleet) {
    const Variable loss = layers::mean(layers::fc(layers::data("x", {-1, 1}, kFloat32), 1));
    fleet.distributed_optimizer(SGD(), {.mode = Mode::kAsync}).minimize(loss);
    fleet.keep_checkpoints({.folder = folder_.path(), .every_steps = 1});
    if (fleet.is_worker() && !fleet.is_first_worker()) gone.wait();
    if (!serve_or_join(fleet)) return;
    Executor executor;
    three_steps(fleet, [&](int64_t) {
      return executor.run(fleet.main_program(), {{"x", Tensor(kFloat32, {1, 1})}}, {loss})[0]
          .item();
    });
    fleet.stop_worker();
    if (fleet.is_first_worker()) first_is_gone.set_value();
  });
  const CheckpointManifest last = newest_manifest(folder_.path()).value_or(CheckpointManifest());
  ASSERT_EQ(last.trainers.size(), 2);
  for (const SavedPosition& trainer : last.trainers) EXPECT_EQ(trainer.head.rows(), 3);
}

TEST_F(FleetCheckpoints, MisuseAndOtherJobsAreRefused) {
  EXPECT_FAILS(kFailedPrecondition, "call resume before the first step",
               run(0, 1, [](Fleet&, const auto& take_step) { take_step(0); }));
  run(0, 1, three_steps);
  EXPECT_FAILS(kConfiguration, "other inputs, 'the data'",
               run(0, 1, [](Fleet& fleet, const auto&) { fleet.resume({"other data"}); }));
  EXPECT_FAILS(kConfiguration, "is of another model", run(0, 1, three_steps, Mode::kSync, 3));
  run(0, 1, [](Fleet& fleet, const auto&) {
    EXPECT_FALSE(fleet.resume({.inputs = "other data", .afresh = true}));
    EXPECT_FAILS(kFailedPrecondition, "twice", fleet.resume());
    EXPECT_FAILS(kInvalidArgument, "the limit is",
                 fleet.set_position({.state = std::string(2 << 20, ' ')}));
  });
}

TEST_F(FleetCheckpoints, ARunThatWasTakenOverNeitherCommitsNorDeletes) {
  for (const int servers : {0, 2}) {
    run(servers, 1, three_steps);
    const auto superseded = [&](Fleet& fleet, const auto& take_step) {
      three_steps(fleet, take_step);
      take_step(3);
      FolderLease::claim(folder_.path());
      fleet.save_checkpoint({});
    };
    EXPECT_TRUE(fails_with(servers == 0 ? ErrorCode::kConfiguration : ErrorCode::kPeerLost,
                           "a newer run has taken over", [&] { run(servers, 1, superseded); }));
    EXPECT_THAT(checkpoints_in(folder_.path()), ElementsAre(1));
  }
}

TEST_F(FleetCheckpoints, ATrainerWithAnotherFolderIsOfAnotherJob) {
  const ThreadCluster cluster(1, 1);
  const auto start = [&](Role role, const std::string& folder) {
    RoleOptions options = cluster.role(role, 0);
    options.job_id = "";
    return ThreadCluster::start(options, [this, folder](Fleet& fleet) {
      fleet.distributed_optimizer(SGD()).minimize(layers::mean(layers::create_parameter({1})));
      fleet.keep_checkpoints({.folder = folder_ / folder});
      if (serve_or_join(fleet)) fleet.stop_worker();
    });
  };
  std::future<void> server = start(Role::kServer, "ours");
  EXPECT_FAILS(kConfiguration, "in different folders", start(Role::kWorker, "theirs").get());
  start(Role::kWorker, "ours").get();
  server.get();
}

TEST_F(FleetCheckpoints, ALoneProcessCanSaveAfterASaveHasFailed) {
  run(0, 1, [&](Fleet& fleet, const auto& take_step) {
    three_steps(fleet, take_step);
    rlimit usual = {};
    ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
    const rlimit tiny = {.rlim_cur = 16, .rlim_max = usual.rlim_max};
    const auto handler = signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &tiny);
    const auto failure = fails_with(ErrorCode::kIo, "could not be saved",
                                    [&] { fleet.save_checkpoint({.rows = 3}); });
    setrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, handler);
    EXPECT_TRUE(failure);
    take_step(3);
    fleet.save_checkpoint({.rows = 4});
  });
  run(0, 1, [](Fleet& fleet, const auto&) {
    EXPECT_EQ(fleet.resume({"the data"}).value_or(Position()).rows, 4);
  });
}

TEST_F(FleetCheckpoints, EveryFlippedByteAndEveryTruncationIsDetected) {
  run(2, 1, three_steps);
  const auto is_refused = [&] {
    return fails_with(ErrorCode::kBadData, "is damaged", [&] { run(0, 1, three_steps); });
  };
  // Nothing tells a damaged version from a newer one, and refusing the job loses nothing.
  const auto is_taken_for_newer = [&] {
    return fails_with(ErrorCode::kConfiguration, "newer release", [&] { run(0, 1, three_steps); });
  };
  constexpr size_t kVersionOffset = 8;
  set_log_level("error");
  for (const std::string name : {"manifest.flotilla", "part-0.flotilla", "part-1.flotilla"}) {
    const std::string file = "checkpoint-000001/" + name;
    const std::string whole = read_file(folder_ / file);
    ASSERT_GT(whole.size(), 100);
    for (size_t at = 0; at < whole.size(); at += workload(1, 7)) {
      std::string flipped = whole;
      flipped[at] = static_cast<char>(flipped[at] ^ (1 << at % 8));
      const bool is_newer =
          at >= kVersionOffset && at < kVersionOffset + sizeof(uint32_t) && flipped[at] != 0;
      folder_.write(file, flipped);
      ASSERT_TRUE(is_newer ? is_taken_for_newer() : is_refused()) << name << " at " << at;
      folder_.write(file, whole.substr(0, at));
      ASSERT_TRUE(is_refused()) << name << " cut at " << at;
    }
    folder_.write(file, whole);
  }
  EXPECT_FALSE(is_refused());
}

TEST_F(FleetCheckpoints, ABadNumberChangesNothing) {
  for (const int servers : {0, 1}) {
    run(servers, 1, [&](Fleet& fleet, const auto& take_step) {
      fleet.resume({.afresh = true});
      take_step(0);
      target_ = NAN;
      EXPECT_FAILS(kBadData, "became NaN at step 2", take_step(1));
      target_ = 1;
      EXPECT_TRUE(std::isfinite(take_step(1)));
    });
  }
}

TEST_F(FleetCheckpoints, ABadGradientIsNamedThoughTheLossIsFine) {
  ThreadCluster(1, 1).run([](Fleet& fleet) {
    const Variable x = layers::data("x", {-1, 1}, kFloat32);
    const Variable loss = layers::mean(layers::sqrt(layers::fc(x, 1, {.param_attr = {"w"}})));
    fleet.distributed_optimizer(SGD()).minimize(loss);
    if (!serve_or_join(fleet)) return;
    EXPECT_FAILS(kBadData, "the gradient of 'fc_0.b_0' became infinite at step 1",
                 Executor().run(fleet.main_program(), {{"x", Tensor::from<float>({1, 1}, {0})}}));
    fleet.stop_worker();
  });
}

}  // namespace
}  // namespace flotilla

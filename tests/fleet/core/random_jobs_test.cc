// Random programs on random clusters give what one process gives.
#include "flotilla/tests/support/random_model.h"
#include "flotilla/tests/support/thread_cluster.h"

namespace flotilla {
namespace {

struct Cluster {
  int servers = 0;
  int threads = 1;
  DistributedStrategy strategy = {};
};

// For each trainer, the sizes of its batches. Some stop before others.
using Batches = std::vector<std::vector<int>>;

Batches random_batches(std::mt19937& random, int trainers) {
  Batches batches(trainers);
  for (std::vector<int>& sizes : batches) {
    sizes.resize(&sizes == batches.data() ? 5 : random() % 7);
    for (int& size : sizes) size = static_cast<int>(random() % 6);
  }
  return batches;
}

Cluster random_cluster(std::mt19937& random, int threads) {
  return {1 + static_cast<int>(random() % 4),
          threads,
          {.slice_var_up = random() % 4 != 0,
           .min_block_size = 1 + static_cast<int64_t>(random() % 8),
           .split_method = random() % 2 == 0 ? SplitMethod::kRoundRobin : SplitMethod::kHashName}};
}

struct Stage {
  int first_step = 0;
  int end_step = 7;
  std::string load_from = {};
  std::string save_to = {};
};

// With no servers, one process trains on each step's joined batch.
Numbers outputs(int seed, const Batches& batches, const Cluster& cluster, const Stage& stage = {}) {
  Numbers result;
  ThreadCluster(cluster.servers, cluster.servers == 0 ? 1 : static_cast<int>(batches.size()))
      .run([&](Fleet& fleet) {
        RandomModel model(seed);
        fleet.distributed_optimizer(model.optimizer(), cluster.strategy).minimize(model.loss());
        if (fleet.is_server()) {
          fleet.init_server(stage.load_from);
          fleet.run_server();
          return;
        }
        fleet.init_worker();
        if (!stage.load_from.empty()) fleet.load_persistables(stage.load_from);
        Executor executor;
        ParallelExecutor threads(
            {.main_program = fleet.main_program(), .num_places = cluster.threads});
        for (int step = stage.first_step; step < stage.end_step; ++step) {
          std::optional<int> joined;
          for (int rank = 0; rank < std::ssize(batches); ++rank) {
            if (step >= std::ssize(batches[rank])) continue;
            const Feed own =
                RandomModel::rows(100 * step + joined.value_or(0), batches[rank][step]);
            if (cluster.servers != 0 && rank == fleet.worker_index()) threads.run({}, own);
            joined = joined.value_or(0) + batches[rank][step];
          }
          if (cluster.servers == 0 && joined)
            executor.run(fleet.main_program(), RandomModel::rows(100 * step, *joined));
        }
        fleet.barrier_worker();
        if (fleet.is_first_worker()) {
          result = numbers_in(executor.run(default_main_program().clone(true),
                                           RandomModel::rows(0, 20), {model.output()})[0]);
          if (!stage.save_to.empty()) fleet.save_persistables(stage.save_to);
        }
        fleet.stop_worker();
      });
  return result;
}

TEST(RandomJobs, SyncEqualsLocalAndHasTheSameBitsOnAnyServers) {
  for (int seed = 0; seed < workload(60, 12); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Batches batches = random_batches(random, 1 + seed % 4);
    const Numbers local = outputs(seed, batches, {});
    ASSERT_NE(local, outputs(seed, batches, {}, {.end_step = 0}));
    const Numbers distributed = outputs(seed, batches, random_cluster(random, 1 + seed % 3));
    ASSERT_THAT(distributed, Pointwise(DoubleNear(1e-10), local));
    ASSERT_EQ(outputs(seed, batches, random_cluster(random, 1 + seed % 3)), distributed);
  }
}

TEST(RandomJobs, OneTrainerEqualsLocalInEveryModeThatSeesItsOwnSteps) {
  for (int seed = 100; seed < 100 + workload(30, 8); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Batches batches = random_batches(random, 1);
    Cluster cluster = random_cluster(random, 1 + seed % 2);
    cluster.strategy.mode = std::vector{Mode::kHalfAsync, Mode::kSsp, Mode::kGeo}[seed % 3];
    cluster.strategy.geo_steps = 1 + seed % 4;
    ASSERT_THAT(outputs(seed, batches, cluster),
                Pointwise(DoubleNear(1e-10), outputs(seed, batches, {})));
  }
}

TEST(RandomJobs, SavingAndLoadingOnOtherServersChangesNoBit) {
  for (int seed = 200; seed < 200 + workload(20, 6); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const TempFolder folder;
    const Batches batches = random_batches(random, 1 + seed % 2);
    // With one trainer, a lone process gives the same bits too.
    const auto any_cluster = [&] {
      return seed % 2 == 0 && random() % 2 == 0 ? Cluster{} : random_cluster(random, 1);
    };
    outputs(seed, batches, any_cluster(), {.end_step = 3, .save_to = folder.path()});
    const Numbers resumed =
        outputs(seed, batches, any_cluster(), {.first_step = 3, .load_from = folder.path()});
    ASSERT_EQ(resumed, outputs(seed, batches, any_cluster()));
  }
}

}  // namespace
}  // namespace flotilla

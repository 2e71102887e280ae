// Fleet's order of calls, and what each process hears when another goes wrong.
#include "flotilla/tests/support/testing.h"
#include "flotilla/tests/support/thread_cluster.h"

namespace flotilla {
namespace {

using FleetCalls = ProgramTest;

// Each step takes the mean of x from w, which starts at zero.
Variable minimize(Fleet& fleet, const DistributedStrategy& strategy = {}, double rate = 1) {
  Variable loss =
      layers::mean(layers::fc(layers::data("x", {-1, 1}), 1,
                              {.param_attr = {"w", initializer::constant(0)}, .bias = false}));
  fleet.distributed_optimizer(SGD({.learning_rate = rate}), strategy).minimize(loss);
  return loss;
}

Feed one_row(float x) { return {{"x", Tensor::from<float>({1, 1}, {x})}}; }

void join_and_stop(Fleet& fleet) {
  minimize(fleet);
  if (serve_or_join(fleet)) fleet.stop_worker();
}

TEST_F(FleetCalls, OutOfOrderNameTheCallAndTheOrder) {
  Fleet fleet;
  EXPECT_FAILS(kFailedPrecondition, "is_server was called before init; the order is",
               fleet.is_server());
  EXPECT_FAILS(kFailedPrecondition, "distributed_optimizer was called before init",
               fleet.distributed_optimizer(SGD()));
  fleet.init();
  EXPECT_FAILS(kFailedPrecondition, "init was called twice", fleet.init());
  EXPECT_FAILS(kFailedPrecondition, "init_worker was called before minimize", fleet.init_worker());
  EXPECT_FAILS(kFailedPrecondition, "main_program was called before minimize",
               fleet.main_program());
  EXPECT_FAILS(kInvalidArgument, "timeout_seconds is 0",
               fleet.distributed_optimizer(SGD(), {.timeout_seconds = 0}));
  minimize(fleet);
  EXPECT_FAILS(kFailedPrecondition, "barrier_worker was called before init_worker",
               fleet.barrier_worker());
  EXPECT_FAILS(kFailedPrecondition,
               "run_server was called on trainer 0; call it only if is_server()",
               fleet.run_server());
  fleet.init_worker();
  fleet.stop_worker();
  EXPECT_FAILS(kFailedPrecondition, "save_inference_model was called after stop_worker",
               fleet.save_inference_model("m", {}, {}));
}

TEST_F(FleetCalls, AServerIsNoTrainer) {
  Fleet fleet;
  fleet.init(UserDefinedRoleMaker({0, Role::kServer, 1, {"127.0.0.1:1"}}));
  minimize(fleet);
  EXPECT_FALSE(fleet.is_first_worker());
  EXPECT_FAILS(kFailedPrecondition, "init_worker was called on server 0", fleet.init_worker());
  EXPECT_FAILS(kFailedPrecondition, "run_server was called before init_server", fleet.run_server());
}

TEST_F(FleetCalls, SplitFilesGivesContiguousRuns) {
  const auto share = [](int rank, int trainers, const std::vector<std::string>& files) {
    Fleet fleet;
    fleet.init(UserDefinedRoleMaker({rank, Role::kWorker, trainers, {"127.0.0.1:1"}}));
    return fleet.split_files(files);
  };
  EXPECT_THAT(share(0, 2, {"e", "d", "c", "b", "a"}), ElementsAre("e", "d", "c"));
  EXPECT_THAT(share(1, 2, {"e", "d", "c", "b", "a"}), ElementsAre("b", "a"));
  EXPECT_THAT(share(1, 3, {"a", "b"}), ElementsAre("b"));
  EXPECT_THAT(share(2, 3, {"a", "b"}), IsEmpty());
}

TEST(FleetCluster, OnATrainerEveryProgramUsesTheServersOrFails) {
  ThreadCluster(2, 1).run([](Fleet& fleet) {
    const Variable loss = minimize(fleet);
    Executor executor;
    const auto step = [&](const Program& program) {
      return executor.run(program, one_row(3), {loss})[0].item();
    };
    if (fleet.is_worker()) {
      EXPECT_FAILS(kFailedPrecondition, "between init_worker and stop_worker",
                   step(fleet.main_program()));
    }
    if (!serve_or_join(fleet)) return;
    EXPECT_FAILS(kInvalidArgument, "the feed 'x'",
                 executor.run(fleet.main_program(), {{"x", Tensor(kInt64, {1})}}));
    step(fleet.main_program());
    EXPECT_EQ(step(default_main_program().clone(true)), -9);
    EXPECT_EQ(step(fleet.main_program().clone(true)), -9);
    EXPECT_FAILS(kFailedPrecondition, "run the Fleet's main_program()",
                 step(default_main_program()));
    step(fleet.main_program());
    fleet.stop_worker();
    EXPECT_EQ(step(default_main_program().clone(true)), -18);
    EXPECT_FAILS(kFailedPrecondition, "between init_worker and stop_worker",
                 step(fleet.main_program()));
  });
}

TEST(FleetCluster, OthersGoOnAfterATrainerStopsAndABarrierBringsFreshValues) {
  ThreadCluster(2, 3).run([](Fleet& fleet) {
    minimize(fleet);
    if (!serve_or_join(fleet)) return;
    if (fleet.worker_index() != 1) {
      for (int step = 0; step < fleet.worker_index(); ++step)
        Executor().run(fleet.main_program(), one_row(1));
      fleet.barrier_worker();
      EXPECT_EQ(global_scope().get("w").item(), -2);
      const std::vector<Tensor> all = fleet.all_gather(Tensor(kInt64, {fleet.worker_index()}));
      ASSERT_EQ(all.size(), 2);
      EXPECT_EQ(all[0].size(), 0);
      EXPECT_EQ(all[1].size(), 2);
    }
    fleet.stop_worker();
  });
}

TEST(FleetCluster, ATrainerThatEndsWithoutStoppingFailsTheJobByName) {
  ThreadCluster(2, 2).run([](Fleet& fleet) {
    minimize(fleet);
    if (fleet.is_worker() && fleet.worker_index() == 1) {
      serve_or_join(fleet);
      fleet.barrier_worker();
      return;
    }
    EXPECT_FAILS(kPeerLost, "trainer 1 failed: it ended without calling stop_worker", {
      serve_or_join(fleet);
      fleet.barrier_worker();
      fleet.barrier_worker();
    });
  });
}

TEST(FleetCluster, ATrainerOfAnotherJobIsRefusedAndTheJobGoesOn) {
  const ThreadCluster cluster(1, 2);
  // In async mode, a trainer joins without waiting for the others.
  const auto take_part = [](double rate) {
    return [rate](Fleet& fleet) {
      minimize(fleet, {.mode = Mode::kAsync}, rate);
      if (serve_or_join(fleet)) fleet.stop_worker();
    };
  };
  std::future<void> server = ThreadCluster::start(cluster.role(Role::kServer, 0), take_part(1));
  const auto try_with = [&](const std::function<void(RoleOptions&)>& change, double rate = 1) {
    RoleOptions role = cluster.role(Role::kWorker, 0);
    change(role);
    ThreadCluster::start(role, take_part(rate)).get();
  };
  EXPECT_FAILS(kConfiguration, "job id is not 'other'",
               try_with([](RoleOptions& role) { role.job_id = "other"; }));
  EXPECT_FAILS(kConfiguration, "the number of trainers is 3 on the trainer and 2 on the server",
               try_with([](RoleOptions& role) { role.worker_num = 3; }));
  EXPECT_FAILS(kConfiguration, "their programs differ", try_with([](RoleOptions&) {}, 0.5));
  try_with([](RoleOptions&) {});
  EXPECT_FAILS(kConfiguration, "trainer 0 has stopped already", try_with([](RoleOptions&) {}));
  EXPECT_FAILS(kIo, "cannot listen on",
               ThreadCluster::start(cluster.role(Role::kServer, 0), join_and_stop).get());
  try_with([](RoleOptions& role) { role.current_id = 1; });
  server.get();
}

TEST(FleetCluster, APeerThatNeverComesIsNamed) {
  const auto wait_briefly = [](Fleet& fleet) {
    minimize(fleet, {.timeout_seconds = 1});
    serve_or_join(fleet);
  };
  const ThreadCluster without_server(1, 1);
  const ThreadCluster without_trainers(1, 2);
  std::future<void> trainer =
      ThreadCluster::start(without_server.role(Role::kWorker, 0), wait_briefly);
  std::future<void> server =
      ThreadCluster::start(without_trainers.role(Role::kServer, 0), wait_briefly);
  EXPECT_FAILS(kPeerLost,
               "server 0 at " + without_server.endpoints()[0] + " did not answer within 1 s",
               trainer.get());
  EXPECT_FAILS(kPeerLost, "trainer 0 and trainer 1 did not join", server.get());
}

TEST_F(FleetCalls, AnotherThreadCanCancelAWait) {
  for (const Role role : {Role::kWorker, Role::kServer}) {
    const FreshDefaults defaults;
    const ThreadCluster cluster(1, 1);
    Fleet fleet;
    fleet.init(UserDefinedRoleMaker(cluster.role(role, 0)));
    minimize(fleet);
    std::future<void> waiting = std::async(std::launch::async, [&] { serve_or_join(fleet); });
    fleet.cancel();
    EXPECT_FAILS(kCancelled, "cancelled", waiting.get());
  }
}

}  // namespace
}  // namespace flotilla

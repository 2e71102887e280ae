#include "flotilla/tests/support/testing.h"
#include "flotilla/tests/support/thread_cluster.h"

namespace flotilla {
namespace {

// Its loss is the sum of "shared", a parameter of its own and a row of "table", which start at
// zero.
struct Task {
  Task(const std::string& own, const Program& starts, int64_t shared_size = 1)
      : startup(starts), loss(build(own, shared_size)) {}

  Variable build(const std::string& own, int64_t shared_size) const {
    const ProgramGuard guard(main, startup);
    const Initializer zero = initializer::constant(0);
    return layers::sum(
        {layers::mean(layers::create_parameter({shared_size}, kFloat32, {"shared", zero})),
         layers::create_parameter({1}, kFloat32, {own, zero}),
         layers::mean(layers::sparse_embedding(layers::fill_constant({1, 1}, kInt64, 5), 1,
                                               {{"table", zero}}))});
  }

  double evaluate() const { return Executor().run(main.clone(true), {}, {loss}, scope)[0].item(); }

  Program main;
  Program startup;
  Scope scope;
  Variable loss;
};

struct Setting {
  int servers;
  Mode mode;
  bool one_startup;
};

TEST(SeveralPrograms, ShareParametersByNameAndNothingElse) {
  for (const Setting setting : {Setting{0, Mode::kSync, false},
                                {0, Mode::kSync, true},
                                {2, Mode::kSync, false},
                                {2, Mode::kSync, true},
                                {2, Mode::kAsync, false},
                                {2, Mode::kGeo, false}}) {
    const TempFolder folder;
    ThreadCluster(setting.servers, 1).run([&](Fleet& fleet) {
      Task a("a", Program());
      const Task b("b", setting.one_startup ? a.startup : Program());
      a.scope.set("note", Tensor(kFloat32, {1}));
      fleet
          .distributed_optimizer(Momentum({.learning_rate = 1, .momentum = 0.5}),
                                 {.mode = setting.mode})
          .minimize({a.loss, b.loss}, {a.scope, b.scope}, {a.startup, b.startup});
      if (!serve_or_join(fleet)) return;
      Executor executor;
      executor.run(fleet.main_program(0), {}, {}, a.scope);
      executor.run(fleet.main_program(1), {}, {}, b.scope);
      executor.run(fleet.main_program(0), {}, {}, a.scope);
      // With momentum, one, two and three steps go 1, 2.5 and 4.25, so the velocity is shared too.
      EXPECT_EQ(a.evaluate(), -4.25 - 2.5 - 4.25);
      EXPECT_EQ(b.evaluate(), -4.25 - 1 - 4.25);
      for (const char* name : {"a", "a_velocity_0", "note"})
        EXPECT_FALSE(b.scope.has(name)) << name;
      EXPECT_FALSE(a.scope.has("b"));
      EXPECT_THAT(global_scope().local_names(), IsEmpty());
      EXPECT_THROW(executor.run(fleet.main_program(1), {}, {}, a.scope), Error);
      fleet.save_inference_model(folder.path(), {}, {b.loss});
      fleet.stop_worker();
    });
    const InferenceModel model = load_inference_model(folder.path());
    EXPECT_EQ(Executor().run(model.program, {}, model.targets, model.scope)[0].item(), -9.5);
  }
}

TEST(SeveralPrograms, ListsThatDoNotFitAreErrorsThatSaySo) {
  Fleet fleet;
  fleet.init();
  const DistributedOptimizer optimizer = fleet.distributed_optimizer(SGD());
  const Task a("a", Program());
  const Task b("b", Program(), 3);
  EXPECT_FAILS(kInvalidArgument, "2 losses and 1 scopes",
               optimizer.minimize({a.loss, b.loss}, {a.scope}));
  EXPECT_FAILS(kInvalidArgument, "2 losses and 1 startup programs",
               optimizer.minimize({a.loss, b.loss}, {}, {a.startup}));
  EXPECT_FAILS(kInvalidArgument, "same program as an earlier one",
               optimizer.minimize({a.loss, a.loss}));
  EXPECT_FAILS(kInvalidArgument, "'shared' is float32[1] in program 0 but float32[3] in program 1",
               optimizer.minimize({a.loss, b.loss}, {a.scope, b.scope}, {a.startup, b.startup}));
}

TEST(SeveralPrograms, SyncTrainersMustRunTheSameOneOnAStep) {
  ThreadCluster(1, 2).run([](Fleet& fleet) {
    const Task a("a", default_startup_program());
    const Task b("b", default_startup_program());
    fleet.distributed_optimizer(SGD()).minimize({a.loss, b.loss});
    EXPECT_FAILS(kInvalidArgument, "was given 2 losses", fleet.main_program(2));
    EXPECT_TRUE(
        fails_with(fleet.is_server() ? ErrorCode::kFailedPrecondition : ErrorCode::kPeerLost,
                   "on the same step", [&] {
                     serve_or_join(fleet);
                     Executor().run(fleet.main_program(fleet.worker_index()));
                     fleet.barrier_worker();
                   }));
  });
}

TEST(SeveralPrograms, GradientsCanBeChangedOrLeftOutBetweenTheTwoHalves) {
  for (const int servers : {0, 2}) {
    ThreadCluster(servers, 1).run([](Fleet& fleet) {
      const Variable frozen = layers::create_parameter(
          {1}, kFloat32,
          {.name = "frozen", .initializer = initializer::constant(2), .trainable = false});
      const Variable kept =
          layers::create_parameter({1}, kFloat32, {"kept", initializer::constant(0)});
      const Variable left_out =
          layers::create_parameter({1}, kFloat32, {"left_out", initializer::constant(0)});
      const DistributedOptimizer optimizer = fleet.distributed_optimizer(SGD({.learning_rate = 1}));
      const std::vector<ParameterGradient> gradients =
          optimizer.backward(layers::sum({layers::elementwise_mul(kept, frozen), left_out}));
      ASSERT_EQ(gradients.size(), 2);
      optimizer.apply_gradients(
          std::vector<ParameterGradient>{{kept, layers::scale(gradients[0].gradient, 10)}});
      if (!serve_or_join(fleet)) return;
      ParallelExecutor({.main_program = fleet.main_program(), .num_places = 2}).run({});
      fleet.stop_worker();
      EXPECT_EQ(global_scope().get("kept").item(), -20);
      EXPECT_EQ(global_scope().get("left_out").item(), 0);
      EXPECT_EQ(global_scope().get("frozen").item(), 2);
    });
  }
}

}  // namespace
}  // namespace flotilla

// What defines each mode on the trainer's side, on cases worked by hand.
#include <latch>

#include "flotilla/pserver/policy/policies.h"
#include "flotilla/tests/support/testing.h"
#include "flotilla/tests/support/thread_cluster.h"

namespace flotilla {
namespace {

// A dense number and a table of numbers, all starting at zero. A step's gradient, for the dense one
// and for one row, is what is fed.
class Counter {
 public:
  Counter(Fleet& fleet, const DistributedStrategy& strategy, const LearningRate& rate = 1)
      : fleet_(fleet) {
    fleet.distributed_optimizer(SGD({rate}), strategy)
        .minimize(layers::mean(layers::elementwise_mul(layers::elementwise_add(row, dense),
                                                       layers::data("g", {-1, 1}, kFloat64))));
  }

  // Both return the dense number and the row as they were used.
  Numbers step(int64_t id, double gradient) { return run(fleet_.main_program(), id, gradient); }
  Numbers evaluate(int64_t id) { return run(default_main_program().clone(true), id, 0); }

  Variable id_input = layers::data("id", {-1, 1}, kInt64);
  Variable row =
      layers::sparse_embedding(id_input, 1, {{"table", initializer::constant(0)}, kFloat64});
  Variable dense = layers::create_parameter({1}, kFloat64, {"dense", initializer::constant(0)});

 private:
  Numbers run(const Program& program, int64_t id, double gradient) {
    const std::vector<Tensor> seen =
        executor_.run(program,
                      {{"id", Tensor::from<int64_t>({1, 1}, {id})},
                       {"g", Tensor::from<double>({1, 1}, {gradient})}},
                      {row, dense_as_used_});
    return {seen[1].item(), seen[0].item()};
  }

  Fleet& fleet_;
  Variable dense_as_used_ =
      layers::scale(dense, 1);  // From before the step's update, even a local one.
  Executor executor_;
};

// Trainer 1 joins and then does nothing until trainer 0 is done.
void beside_a_stalled_trainer(const DistributedStrategy& strategy,
                              const std::function<void(Counter&)>& work) {
  std::latch done(1);
  ThreadCluster(2, 2).run([&](Fleet& fleet) {
    Counter counter(fleet, strategy);
    if (!serve_or_join(fleet)) return;
    if (fleet.is_first_worker()) {
      work(counter);
      done.count_down();
    }
    done.wait();
    fleet.stop_worker();
  });
}

TEST(HalfAsync, AStepSeesItsOwnLastOneAndWaitsForNobody) {
  beside_a_stalled_trainer({.mode = Mode::kHalfAsync}, [](Counter& counter) {
    EXPECT_THAT(counter.step(7, 1), ElementsAre(0, 0));
    EXPECT_THAT(counter.step(7, 2), ElementsAre(-1, -1));
    EXPECT_THAT(counter.step(8, 4), ElementsAre(-3, 0));
  });
}

TEST(Async, AStepDoesNotWaitForItsOwnLastOne) {
  beside_a_stalled_trainer({.mode = Mode::kAsync}, [](Counter& counter) {
    EXPECT_THAT(counter.step(7, 1), ElementsAre(0, 0));
    EXPECT_THAT(counter.step(7, 2), ElementsAre(0, 0));
    EXPECT_THAT(counter.step(7, 4), ElementsAre(-1, -1));
    EXPECT_THAT(counter.evaluate(7), ElementsAre(-7, -7));
  });
}

TEST(Async, MergedStepsArriveAsTheirSum) {
  beside_a_stalled_trainer({.mode = Mode::kAsync, .merge_steps = 2}, [](Counter& counter) {
    for (const double gradient : {1, 2, 4})
      EXPECT_THAT(counter.step(7, gradient), ElementsAre(0, 0));
    EXPECT_THAT(counter.step(7, 8), ElementsAre(0, -3));
    EXPECT_THAT(counter.step(8, 16), ElementsAre(-3, 0));
    EXPECT_THAT(counter.evaluate(7), ElementsAre(-31, -15));
  });
}

TEST(Geo, EachTrainerAddsItsShareOfItsChange) {
  std::latch second_has_begun(1);
  std::latch second_may_go_on(1);
  ThreadCluster(2, 2).run([&](Fleet& fleet) {
    Counter counter(fleet, {.mode = Mode::kGeo, .geo_steps = 2});
    if (!serve_or_join(fleet)) return;
    if (fleet.is_first_worker()) {
      second_has_begun.wait();
      EXPECT_THAT(counter.step(7, 2), ElementsAre(0, 0)) << "the other's first step is still local";
      EXPECT_THAT(counter.step(7, 4), ElementsAre(-2, -2));
      EXPECT_THAT(counter.step(7, 0), ElementsAre(-3, -3)) << "half of its change of -6";
      second_may_go_on.count_down();
    } else {
      EXPECT_THAT(counter.step(7, 20), ElementsAre(0, 0));
      second_has_begun.count_down();
      second_may_go_on.wait();
      EXPECT_THAT(counter.step(8, 40), ElementsAre(-20, 0))
          << "the servers' values come only between rounds";
      EXPECT_EQ(global_scope().table_size("table"), 2);
    }
    fleet.barrier_worker();
    EXPECT_THAT(counter.evaluate(7), ElementsAre(-3 - 30, -3 - 10));
    EXPECT_THAT(counter.evaluate(8), ElementsAre(-33, -20));
    fleet.stop_worker();
  });
}

class EveryMode : public ::testing::TestWithParam<std::string> {
 protected:
  // So that async and geo have something pending at the end.
  const DistributedStrategy strategy_{
      .mode = parse_mode(GetParam()), .geo_steps = 2, .merge_steps = 2};
};

TEST_P(EveryMode, TheScheduleAdvancesWithEveryBatch) {
  ThreadCluster(2, 1).run([&](Fleet& fleet) {
    Counter counter(fleet, strategy_, piecewise_decay({2, 4}, {1, 10, 100}));
    if (!serve_or_join(fleet)) return;
    for (int step = 0; step < 5; ++step) counter.step(7, 1);
    EXPECT_THAT(counter.evaluate(7), ElementsAre(-122, -122));
    fleet.stop_worker();
  });
}

TEST_P(EveryMode, SavingAndStoppingSendWhatIsPending) {
  const TempFolder folder;
  double on_servers = 0;
  ThreadCluster(1, 1).run([&](Fleet& fleet) {
    Counter counter(fleet, strategy_);
    if (!serve_or_join(fleet)) {
      on_servers = global_scope().get("dense").item();
      return;
    }
    counter.step(7, 1);
    fleet.save_inference_model(folder / "model", {counter.id_input}, {counter.row, counter.dense});
    counter.step(7, 2);
    fleet.save_persistables(folder / "state");
    counter.step(7, 4);
    fleet.stop_worker();
  });
  EXPECT_EQ(load_inference_model(folder / "model").scope.get("dense").item(), -1);
  EXPECT_EQ(on_servers, -7);
  ThreadCluster(0, 1).run([&](Fleet& fleet) {
    Counter counter(fleet, {});
    fleet.init_worker();
    fleet.load_persistables(folder / "state");
    EXPECT_THAT(counter.evaluate(7), ElementsAre(-3, -3));
    fleet.stop_worker();
  });
}

TEST_P(EveryMode, ASaveOrALoadThatWouldLeaveOutTheServersIsRefused) {
  const TempFolder folder;
  ThreadCluster(2, 1).run([&](Fleet& fleet) {
    const Counter counter(fleet, strategy_);
    if (!serve_or_join(fleet)) return;
    EXPECT_FAILS(kFailedPrecondition, "the Fleet's",
                 save_persistables(folder / "state", fleet.main_program()));
    fleet.save_persistables(folder / "state");
    EXPECT_FAILS(kFailedPrecondition, "init_server", fleet.load_persistables(folder / "state"));
    fleet.stop_worker();
  });
}

TEST_P(EveryMode, EvaluationChangesNoParameterAndMakesNoRow) {
  const TempFolder folder;
  ThreadCluster(2, 1).run([&](Fleet& fleet) {
    Counter counter(fleet, strategy_);
    if (!serve_or_join(fleet)) return;
    counter.step(7, 1);
    fleet.save_persistables(folder / "before");
    for (int64_t id = 0; id < 20; ++id) counter.evaluate(id);
    fleet.save_persistables(folder / "after");
    fleet.save_inference_model(folder / "model", {counter.id_input}, {counter.row});
    fleet.stop_worker();
  });
  EXPECT_EQ(read_file(folder / "before/persistables.flotilla"),
            read_file(folder / "after/persistables.flotilla"));
  EXPECT_EQ(load_inference_model(folder / "model").scope.table_size("table"), 1);
}

INSTANTIATE_TEST_SUITE_P(Modes, EveryMode, ::testing::ValuesIn(mode_names()), [](const auto& test) {
  return test.param == "half-async" ? "half_async" : test.param;
});

}  // namespace
}  // namespace flotilla

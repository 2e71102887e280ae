// How a step's values travel: early, together, through shared memory or in bfloat16.
#include <absl/cleanup/cleanup.h>

#include <cstdlib>

#include "flotilla/pserver/client/exchange_timer.h"
#include "flotilla/pserver/net/rpc/shared_memory.h"
#include "flotilla/runtime/base/random.h"
#include "flotilla/tests/support/testing.h"
#include "flotilla/tests/support/thread_cluster.h"

namespace flotilla {
namespace {

constexpr int64_t kStepRows = 64;
constexpr int kTrainedSteps = 12;

Feed batch_of_step(int step) {
  std::vector<int64_t> ids(kStepRows);
  for (int64_t row = 0; row < kStepRows; ++row)
    ids[row] = static_cast<int64_t>(Random(step).bits(row) % 40);
  return {{"ids", Tensor::from({kStepRows, 1}, ids)},
          {"y", tensor_of(kFloat32, {kStepRows, 1}, random_numbers(kStepRows, step))}};
}

struct Journey {
  DistributedStrategy strategy;
  int servers = 2;
  int threads = 1;
  // Gives the step whose batch is announced as the next one, or nothing.
  std::function<std::optional<int>(int step)> announced = nullptr;
};

// Trains two tables and 100 kB of dense parameters on one trainer. Returns each step's loss.
Numbers losses_of(const Journey& journey) {
  Numbers losses;
  ThreadCluster(journey.servers, 1).run([&](Fleet& fleet) {
    const Variable ids = layers::data("ids", {-1, 1}, kInt64);
    const Variable rows = layers::concat({layers::sparse_embedding(ids, 100, {.param_attr = {"t"}}),
                                          layers::sparse_embedding(ids, 1)},
                                         1);
    const Variable guess = layers::fc(layers::fc(rows, 251, {.act = "tanh"}), 1);
    const Variable loss =
        layers::mean(layers::square_error_cost(guess, layers::data("y", {-1, 1})));
    fleet.distributed_optimizer(Adagrad({.learning_rate = 0.01}), journey.strategy).minimize(loss);
    if (!serve_or_join(fleet)) return;
    ParallelExecutor executor(
        {.main_program = fleet.main_program(), .num_places = journey.threads});
    for (int step = 0; step < kTrainedSteps; ++step) {
      const std::optional<int> next = journey.announced ? journey.announced(step) : std::nullopt;
      losses.push_back((next ? executor.run({loss}, batch_of_step(step), batch_of_step(*next))
                             : executor.run({loss}, batch_of_step(step)))[0]
                           .item());
      // This sends the last gradients, so the next step must not use what was read before them.
      if (step == 6) global_scope().get_rows("t", Tensor::from<int64_t>({1}, {1}));
    }
    fleet.stop_worker();
  });
  return losses;
}

// Keeps the links that are made while the result lives from sharing memory.
[[nodiscard]] auto use_only_streams() {
  setenv(kSharedMemoryVariable, "0", 1);
  return absl::Cleanup([] { unsetenv(kSharedMemoryVariable); });
}

// Returns how many times the process has made a span of this name.
int spans_named(const Profiler& profiler, const std::string& name) {
  const std::string trace = profiler.trace();
  int count = 0;
  for (size_t at = 0; (at = trace.find('"' + name + '"', at + 1)) != std::string::npos;) ++count;
  return count;
}

TEST(RoundTrips, ReadingAheadChangesNoBitWhetherTheNextBatchIsRightWrongOrUnknown) {
  const auto streams = use_only_streams();
  const std::function<std::optional<int>(int)> announcements[] = {
      [](int step) { return step + 1; }, [](int step) { return step % 3 == 0 ? 99 : step + 1; },
      [](int step) { return step % 3 == 0 ? std::nullopt : std::optional(step + 1); }};
  for (Journey journey :
       {Journey{{.mode = Mode::kAsync}}, Journey{{.mode = Mode::kAsync, .merge_steps = 3}, 1, 2},
        Journey{{.mode = Mode::kSync}, 1, 2}}) {
    const Numbers expected = losses_of(journey);
    for (const auto& announced : announcements) {
      journey.announced = announced;
      EXPECT_EQ(losses_of(journey), expected) << "announcement " << &announced - announcements;
    }
  }
}

// Two trainers share 150 ids, whose rows are updated, evicted, set and dropped between the early
// read and the step. Returns the first trainer's losses.
Numbers losses_with_wide_rows(int servers, bool announces_next_batch) {
  const auto batch = [](int step, int trainer) {
    std::vector<int64_t> ids(kStepRows);
    for (int64_t row = 0; row < kStepRows; ++row)
      ids[row] = static_cast<int64_t>(Random(2 * step + trainer).bits(row) % 150);
    return Feed{{"ids", Tensor::from({kStepRows, 1}, ids)}};
  };
  constexpr int64_t kWidth = 512;
  Numbers losses;
  ThreadCluster(servers, 2).run([&](Fleet& fleet) {
    const Variable ids = layers::data("ids", {-1, 1}, kInt64);
    const Variable rows = layers::concat(
        {layers::sparse_embedding(ids, kWidth, {.param_attr = {"t"}, .limits = {.max_rows = 100}}),
         layers::sparse_embedding(ids, 1)},
        1);
    const Variable loss = layers::mean(layers::square(layers::fc(rows, 1)));
    fleet.distributed_optimizer(Adagrad({.learning_rate = 0.01})).minimize(loss);
    if (!serve_or_join(fleet)) return;
    ParallelExecutor executor({.main_program = fleet.main_program(), .num_places = 2});
    const int rank = fleet.worker_index();
    for (int step = 0; step < kTrainedSteps; ++step) {
      const Feed next = batch(step == 3 ? 99 : step + 1, rank);
      const std::vector<Tensor> fetched = announces_next_batch
                                              ? executor.run({loss}, batch(step, rank), next)
                                              : executor.run({loss}, batch(step, rank));
      if (rank == 0) losses.push_back(fetched[0].item());
      if (step == 5) {
        const int64_t id = batch(6, 0).at("ids").to_vector<int64_t>().front();
        fleet.barrier_worker();
        global_scope().set_rows("t", Tensor::from<int64_t>({1}, {id}),
                                tensor_of(kFloat32, {1, kWidth}, random_numbers(kWidth, 0)));
      }
      if (step == 8) fleet.shrink({.min_count = 3});
    }
    fleet.stop_worker();
  });
  return losses;
}

TEST(RoundTrips, SyncModeReadsRowsEarlyOverAStreamAndCorrectsThemToTheSameBits) {
  const Numbers expected = losses_with_wide_rows(1, false);
  const auto corrections_with = [&](int servers) {
    const Profiler profiler;
    EXPECT_EQ(losses_with_wide_rows(servers, true), expected) << servers << " servers";
    return spans_named(profiler, "(comparing rows)");
  };
  // Each trainer's first answer comes on the stream, since it only offers the shared memory.
  EXPECT_LE(corrections_with(1), 2);
  const auto streams = use_only_streams();
  // Nothing was read early for the first step, nor for the one that was announced wrongly.
  for (const int servers : {1, 3})
    EXPECT_EQ(corrections_with(servers), 2 * servers * (kTrainedSteps - 2));
}

TEST(RoundTrips, AStepHasOneForAllItsThreadsAndTablesAndUsesWhatWasReadAhead) {
  const auto reads_of = [](const Journey& journey) {
    const Profiler profiler;
    losses_of(journey);
    return spans_named(profiler, "(reading rows)");
  };
  // Joining, the step's call of get_rows and leaving make four reads more.
  const int usual = kTrainedSteps + 4;
  EXPECT_EQ(reads_of({{.mode = Mode::kSync}, 1, 3}), usual);
  const Journey announcing{{.mode = Mode::kAsync}, 1, 3, [](int step) { return step + 1; }};
  EXPECT_EQ(reads_of(announcing), usual) << "nothing is read ahead through shared memory";
  // What is read ahead is wasted before get_rows, and after the last step.
  const auto streams = use_only_streams();
  EXPECT_EQ(reads_of(announcing), usual + 2);
}

TEST(RoundTrips, IdsThatAUsersOpDrawsAreDrawnOnceForEachStep) {
  static int64_t draws = 0;
  register_op(
      {.type = "next_id",
       .shape_rule = [](ShapeRuleContext& context) { context.set_output_like("Out", "X"); },
       .kernel = [](CpuKernelContext& context) { context.output<int64_t>("Out")[0] = ++draws; }});
  ThreadCluster(1, 1).run([&](Fleet& fleet) {
    const Variable id = layers::custom("next_id", {{"X", {layers::data("x", {-1, 1}, kInt64)}}})[0];
    const Variable row = layers::sparse_embedding(id, 1, {.param_attr = {"t"}});
    fleet.distributed_optimizer(SGD(), {.mode = Mode::kAsync}).minimize(layers::mean(row));
    if (!serve_or_join(fleet)) return;
    ParallelExecutor executor({.main_program = fleet.main_program()});
    const Feed feed = {{"x", Tensor::from<int64_t>({1, 1}, {0})}};
    for (int step = 1; step <= 3; ++step) EXPECT_EQ(executor.run({id}, feed, feed)[0].item(), step);
    EXPECT_EQ(fleet.table_sizes().at("t"), 3);
    fleet.stop_worker();
  });
}

TEST(RoundTrips, AReadIsSentOnlyAsEarlyAsItsRoundTripNeeds) {
  using Seconds = ExchangeTimer::Seconds;
  ExchangeTimer timer;
  for (int step = 0; step < 100; ++step) timer.note(Seconds(10), Seconds(2));
  EXPECT_NEAR(timer.delay().count(), 8, 0.01);
  timer.note(Seconds(1000), Seconds(2));
  EXPECT_NEAR(timer.delay().count(), 11, 0.01);
  for (int step = 0; step < 100; ++step) timer.note(Seconds(10), Seconds(12));
  EXPECT_EQ(timer.delay().count(), 0);
}

TEST(RoundTrips, AnOptionalReadThatOutlastsTheStepIsOnlyTriedNowAndThen) {
  using Seconds = ExchangeTimer::Seconds;
  ExchangeTimer timer;
  const auto reads_among_4096 = [&](Seconds round_trip) {
    int reads = 0;
    for (int step = 0; step < 4096; ++step) {
      if (!timer.allows_optional_request()) continue;
      timer.note(Seconds(10), round_trip);
      ++reads;
    }
    return reads;
  };
  EXPECT_EQ(reads_among_4096(Seconds(12)), 32);
  EXPECT_EQ(reads_among_4096(Seconds(8)), 4096);
}

TEST(RoundTrips, TheStreamAndSharedMemoryGiveTheSameBits) {
  const Numbers shared = losses_of({});
  const auto streams = use_only_streams();
  EXPECT_EQ(losses_of({}), shared);
}

TEST(RoundTrips, Bfloat16RoundsAStepsDenseValuesAndGradientsButNotWhatServersKeep) {
  constexpr float kTooFine = 1.0F / 1024;
  ThreadCluster(1, 1).run([&](Fleet& fleet) {
    const Tensor start = Tensor::from<float>({3, 1}, {1 + kTooFine, 2 + kTooFine, -4});
    const Variable w =
        layers::create_parameter({3, 1}, kFloat32, {"w", initializer::values(start)});
    const Variable loss = layers::mean(layers::mul(layers::data("x", {-1, 3}), w));
    fleet.distributed_optimizer(SGD({.learning_rate = 1}), {.wire_precision = Precision::kBfloat16})
        .minimize(loss);
    if (!serve_or_join(fleet)) return;
    const Feed feed = {{"x", Tensor::from<float>({1, 3}, {1, 8, 1 + kTooFine})}};
    EXPECT_EQ(Executor().run(fleet.main_program(), feed, {loss})[0].item(), 13 - 4 * kTooFine);
    fleet.barrier_worker();
    EXPECT_THAT(global_scope().get("w").to_vector<float>(),
                testing::ElementsAre(kTooFine, kTooFine - 6, -5));
    fleet.stop_worker();
  });
  const DistributedStrategy strategy{.min_block_size = 1, .wire_precision = Precision::kBfloat16};
  EXPECT_EQ(losses_of({strategy, 1}), losses_of({strategy, 3}));
  EXPECT_FAILS(kInvalidArgument, "geo mode cannot",
               losses_of({{.mode = Mode::kGeo, .wire_precision = Precision::kBfloat16}}));
}

}  // namespace
}  // namespace flotilla

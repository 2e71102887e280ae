// Threads and sync trainers give what one process does on their joined batches, or else refuse.
#include "flotilla/fleet/metrics.h"
#include "flotilla/runtime/parallel_executor.h"
#include "flotilla/tests/support/testing.h"
#include "flotilla/tests/support/thread_cluster.h"

namespace flotilla {
namespace {

using LossOf = std::function<Variable(const Variable& errors)>;

constexpr int kJoinedRows = 7;

// Returns the rows from `first` up to `end` of a step's batch.
Feed rows_of_step(int64_t step, int first, int end) {
  const Numbers all = random_numbers(kJoinedRows, step);
  const Numbers x(all.begin() + first, all.begin() + end);
  Numbers ids;
  for (int row = first; row < end; ++row) ids.push_back(static_cast<double>((row + step) % 5));
  return {{"x", tensor_of(kFloat64, {end - first, 1}, x)},
          {"ids", tensor_of(kInt64, {end - first, 1}, ids)}};
}

Variable squared_errors() {
  const Variable x = layers::data("x", {-1, 1}, kFloat64);
  const Variable rows =
      layers::sparse_embedding(layers::data("ids", {-1, 1}, kInt64), 3, {.dtype = kFloat64});
  const Variable hidden = layers::fc(layers::concat({x, rows}, 1), 6, {.act = "tanh"});
  return layers::square_error_cost(layers::fc(hidden, 1), layers::scale(x, 3, 1));
}

struct JoinedJob {
  LossOf loss_of;
  GradientClip clip = {};
  int servers = 0;
  int threads = 1;
};

// Trains for some steps, on two trainers if there are servers, and returns the errors on a batch.
Numbers errors_after(const JoinedJob& job) {
  Numbers result;
  ThreadCluster(job.servers, job.servers == 0 ? 1 : 2).run([&](Fleet& fleet) {
    const Variable errors = squared_errors();
    const Variable loss = job.loss_of(errors);
    const Program test = default_main_program().clone(true);
    fleet
        .distributed_optimizer(SGD({.learning_rate = 0.05, .grad_clip = job.clip}),
                               {.min_block_size = 2})
        .minimize(loss);
    if (!serve_or_join(fleet)) return;
    ParallelExecutor executor({.main_program = fleet.main_program(), .num_places = job.threads});
    const bool is_second = fleet.worker_index() == 1;
    for (int64_t step = 0; step < 5; ++step)
      executor.run({loss}, rows_of_step(step, is_second ? 2 : 0,
                                        is_second || job.servers == 0 ? kJoinedRows : 2));
    fleet.barrier_worker();
    if (!is_second)
      result = numbers_in(Executor().run(test, rows_of_step(9, 0, kJoinedRows), {errors})[0]);
    fleet.stop_worker();
  });
  return result;
}

Variable mean_loss(const Variable& errors) { return layers::mean(errors); }
Variable summed_loss(const Variable& errors) {
  return layers::scale(layers::reduce_sum(errors), 0.5);
}
Variable root_mean_loss(const Variable& errors) { return layers::sqrt(layers::mean(errors)); }
Variable in_batch_loss(const Variable& errors) {
  return layers::mean(layers::square(layers::softmax(errors, 0)));
}

TEST(JoinedBatches, TheGradientsOfASummedLossAreAddedUp) {
  const Numbers alone = errors_after({summed_loss});
  EXPECT_THAT(errors_after({summed_loss, {}, 0, 3}), Pointwise(DoubleNear(1e-12), alone));
  EXPECT_THAT(errors_after({summed_loss, {}, 2, 2}), Pointwise(DoubleNear(1e-12), alone));
}

TEST(JoinedBatches, TheCombinedGradientIsClippedWithTheSameBitsOnAnyServers) {
  for (const GradientClip& clip :
       {GradientClip{.global_norm = 0.3}, GradientClip{.norm = 0.2},
        GradientClip{.global_norm = 0.5, .norm = 0.3, .max_value = 0.1}}) {
    const Numbers alone = errors_after({mean_loss, clip});
    EXPECT_NE(alone, errors_after({mean_loss}));
    const Numbers on_one_server = errors_after({mean_loss, clip, 1});
    EXPECT_THAT(on_one_server, Pointwise(DoubleNear(1e-12), alone));
    EXPECT_EQ(errors_after({mean_loss, clip, 3}), on_one_server);
  }
}

TEST(JoinedBatches, AnyOtherLossTakesOneThreadAndIsRefusedByTrainers) {
  const LossOf penalised_sum = [](const Variable& errors) {
    const Variable weight =
        layers::create_parameter({1}, kFloat64, {.initializer = initializer::constant(1)});
    return layers::elementwise_add(layers::reduce_sum(errors), layers::square(weight));
  };
  for (const LossOf& loss_of : {LossOf(root_mean_loss), LossOf(in_batch_loss), penalised_sum}) {
    EXPECT_EQ(errors_after({loss_of, {}, 0, 3}), errors_after({loss_of}));
    EXPECT_FAILS(kInvalidArgument, "neither a sum nor a mean", errors_after({loss_of, {}, 1}));
  }
}

TEST(JoinedBatches, EachTrainerMayBeGivenALossOfItsOwn) {
  const auto errors_on = [](int servers, int trainers) {
    Numbers result;
    ThreadCluster(servers, trainers).run([&](Fleet& fleet) {
      const Variable loss = root_mean_loss(squared_errors());
      fleet.distributed_optimizer(SGD(), {.loss_per_trainer = true}).minimize(loss);
      if (!serve_or_join(fleet)) return;
      for (int64_t step = 0; step < 3; ++step) {
        const Tensor fetched =
            Executor().run(fleet.main_program(), rows_of_step(step, 0, 4), {loss})[0];
        if (fleet.is_first_worker()) result.push_back(fetched.item());
      }
      fleet.stop_worker();
    });
    return result;
  };
  EXPECT_THAT(errors_on(1, 2), Pointwise(DoubleNear(1e-12), errors_on(0, 1)));
}

using MergedFetches = ProgramTest;

TEST_F(MergedFetches, AreThoseOfTheWholeBatch) {
  const Variable errors = squared_errors();
  const Variable sum = layers::reduce_sum(errors);
  const Variable mean = layers::mean(errors);
  executor_.run(default_startup_program());
  const Feed batch = rows_of_step(0, 0, kJoinedRows);
  const std::vector<Feed> pieces = {rows_of_step(0, 0, 1), rows_of_step(0, 1, 3),
                                    rows_of_step(0, 3, kJoinedRows)};
  ParallelExecutor threads({.num_places = 3});
  for (const Variable& fetch :
       {errors, sum, mean, layers::cast(layers::scale(sum, 100), kInt64), layers::scale(sum, 2, 1),
        layers::elementwise_add(sum, mean), layers::elementwise_sub(errors, mean),
        layers::concat({errors, errors}, 0), layers::matmul(errors, errors, {.transpose_x = true}),
        layers::slice(errors, {0}, {0}, {2})}) {
    const Numbers whole = numbers_in(executor_.run(default_main_program(), batch, {fetch})[0]);
    EXPECT_THAT(numbers_in(threads.run({fetch}, batch)[0]), Pointwise(DoubleNear(1e-12), whole))
        << fetch.name();
    EXPECT_THAT(numbers_in(threads.run({fetch}, pieces)[0]), Pointwise(DoubleNear(1e-12), whole))
        << fetch.name();
  }
}

TEST_F(MergedFetches, AValueFromTheBatchMayBeStoredOnAnyNumberOfPlaces) {
  const Variable sum = layers::reduce_sum(layers::data("x", {-1, 1}, kFloat64));
  Block block = default_main_program().global_block();
  block.create_var({.name = "kept", .dtype = kFloat64, .shape = {1}, .persistable = true});
  block.append_op({"scale", {{"X", {sum.name()}}}, {{"Out", {"kept"}}}});
  for (const int places : {1, 2}) {
    ParallelExecutor({.num_places = places})
        .run({}, {{"x", tensor_of(kFloat64, {3, 1}, {1, 2, 1.0 * places})}});
    EXPECT_EQ(global_scope().get("kept").item(), 3 + places);
  }
}

TEST(AucStatistics, TakesMinusOneAsNegativeAndRefusesOtherNegativeLabels) {
  Fleet fleet;
  const FreshDefaults defaults;
  fleet.init();
  fleet.distributed_optimizer(SGD()).minimize(mean_loss(squared_errors()));
  fleet.init_worker();
  metrics::AucStatistics counts;
  counts.update(tensor_of(kFloat64, {4, 1}, {0.2, 0.4, 0.6, 0.1}),
                tensor_of(kInt64, {4, 1}, {-1, 1, -1, -100}));
  counts.update(tensor_of(kFloat64, {1, 1}, {0.3}), tensor_of(kInt64, {1, 1}, {0}));
  EXPECT_DOUBLE_EQ(metrics::auc(fleet, counts.stat_pos(), counts.stat_neg()), 2.0 / 3);
  EXPECT_FAILS(kInvalidArgument, "a label is -2",
               counts.update(tensor_of(kFloat64, {1, 1}, {0.3}), tensor_of(kInt64, {1, 1}, {-2})));
  fleet.stop_worker();
}

}  // namespace
}  // namespace flotilla

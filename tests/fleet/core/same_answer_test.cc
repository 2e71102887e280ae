// Sync training gives what one process gives, and the same bits on any number of servers.
#include <random>

#include "flotilla/tests/support/testing.h"
#include "flotilla/tests/support/thread_cluster.h"

namespace flotilla {
namespace {

// With these, the first layer has 331 * 307 = 101,617 weights, which no cut divides evenly.
constexpr int64_t kDenseWidth = 326;
constexpr int64_t kEmbeddingWidth = 5;
constexpr int64_t kHidden = 307;

// For each step, how many rows each trainer has. A trainer with -1 takes no more steps.
using Plan = std::vector<std::vector<int>>;

Plan plan_for(int trainers) {
  Plan plan = {{7, 2, 13}, {1, 9, 4}, {5, 0, 6}, {12, 3, 1}, {4, -1, 8}, {3, -1, -1}};
  for (std::vector<int>& step : plan) step.resize(trainers);
  return plan;
}

Feed rows(DataType dtype, int first, int count) {
  Numbers dense;
  Numbers labels;
  std::vector<int64_t> ids;
  std::vector<int64_t> offsets = {0};
  for (int row = first; row < first + count; ++row) {
    std::mt19937_64 random(row);
    for (const double number : random_numbers(kDenseWidth, row)) dense.push_back(number);
    labels.push_back(static_cast<double>(random() % 2));
    for (uint64_t left = random() % 4; left > 0; --left) {
      ids.push_back(static_cast<int64_t>(random() % 30 * 0x9e3779b97f4a7c15));
    }
    offsets.push_back(std::ssize(ids));
  }
  return {{"dense", tensor_of(dtype, {count, kDenseWidth}, dense)},
          {"label", tensor_of(dtype, {count, 1}, labels)},
          {"ids", Tensor::from({std::ssize(ids), 1}, ids, offsets)}};
}

// With no servers, one process trains on each step's joined batch.
Numbers predictions(const Optimizer& optimizer, DataType dtype, const Plan& plan, int servers) {
  Numbers result;
  ThreadCluster(servers, servers == 0 ? 1 : static_cast<int>(plan[0].size()))
      .run([&](Fleet& fleet) {
        const Variable ids = layers::data("ids", {-1, 1}, kInt64, {.lod_level = 1});
        const Variable pooled = layers::sequence_pool(
            layers::sparse_embedding(ids, kEmbeddingWidth, {.dtype = dtype}), "sum");
        const Variable x =
            layers::concat({pooled, layers::data("dense", {-1, kDenseWidth}, dtype)}, 1);
        const Variable logit = layers::fc(layers::fc(x, kHidden, {.act = "tanh"}), 1);
        const Variable loss = layers::mean(layers::sigmoid_cross_entropy_with_logits(
            logit, layers::data("label", {-1, 1}, dtype)));
        const Variable probability = layers::sigmoid(logit);
        const Program test = default_main_program().clone(true);
        fleet.distributed_optimizer(optimizer).minimize(loss);
        if (!serve_or_join(fleet)) return;

        Executor executor;
        int next = 0;
        for (const std::vector<int>& step : plan) {
          const int first = next;
          for (int rank = 0; rank < std::ssize(step); ++rank) {
            if (step[rank] < 0) continue;
            if (servers != 0 && rank == fleet.worker_index()) {
              executor.run(fleet.main_program(), rows(dtype, next, step[rank]));
            }
            next += step[rank];
          }
          if (servers == 0) executor.run(fleet.main_program(), rows(dtype, first, next - first));
        }
        fleet.barrier_worker();
        if (fleet.is_first_worker())
          result = numbers_in(executor.run(test, rows(dtype, 0, 100), {probability})[0]);
        fleet.stop_worker();
      });
  return result;
}

class SameAnswer : public ::testing::TestWithParam<std::string> {
 protected:
  static Optimizer optimizer() {
    if (GetParam() == "sgd") return SGD({.learning_rate = 0.1});
    if (GetParam() == "adagrad") return Adagrad({.learning_rate = 0.002});
    return Adam();
  }
};

TEST_P(SameAnswer, TrainersOnUnequalBatchesMatchOneProcess) {
  for (const auto& [dtype, tolerance] : {std::pair{kFloat64, 1e-10}, {kFloat32, 1e-5}}) {
    const Numbers untrained = predictions(SGD({.learning_rate = 0}), dtype, plan_for(1), 0);
    for (const int trainers : {1, 2, 3}) {
      const Numbers alone = predictions(optimizer(), dtype, plan_for(trainers), 0);
      EXPECT_THAT(alone, ::testing::Not(Pointwise(DoubleNear(0.05), untrained)));
      EXPECT_THAT(predictions(optimizer(), dtype, plan_for(trainers), 2),
                  Pointwise(DoubleNear(tolerance), alone))
          << trainers << " trainers";
    }
  }
}

TEST_P(SameAnswer, TheBitsDoNotDependOnTheServersOrTheRun) {
  for (const DataType dtype : {kFloat32, kFloat64}) {
    const Numbers first = predictions(optimizer(), dtype, plan_for(3), 1);
    ASSERT_EQ(first.size(), 100);
    for (const int servers : {1, 2, 3, 3}) {
      EXPECT_EQ(predictions(optimizer(), dtype, plan_for(3), servers), first)
          << servers << " servers";
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Optimizers, SameAnswer, ::testing::Values("sgd", "adagrad", "adam"),
                         [](const auto& test) { return test.param; });

TEST(SmallModel, TwoNumbersTrainOnFourServers) {
  ThreadCluster(4, 2).run([](Fleet& fleet) {
    const Variable y =
        layers::fc(layers::data("x", {-1, 1}), 1, {.param_attr = {"w"}, .bias_attr = {"b"}});
    fleet.distributed_optimizer(SGD({.learning_rate = 0.3}))
        .minimize(layers::mean(layers::square_error_cost(y, layers::data("y", {-1, 1}))));
    if (!serve_or_join(fleet)) return;
    Executor executor;
    const float x = fleet.is_first_worker() ? -1 : 1;
    const Feed point = {{"x", Tensor::from<float>({1, 1}, {x})},
                        {"y", Tensor::from<float>({1, 1}, {3 * x + 2})}};
    for (int step = 0; step < 30; ++step) executor.run(fleet.main_program(), point);
    fleet.barrier_worker();
    EXPECT_NEAR(global_scope().get("w").item(), 3, 1e-5);
    EXPECT_NEAR(global_scope().get("b").item(), 2, 1e-5);
    fleet.stop_worker();
  });
}

}  // namespace
}  // namespace flotilla

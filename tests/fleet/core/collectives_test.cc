#include <cmath>

#include "flotilla/ops/support/scalar_math.h"
#include "flotilla/tests/support/testing.h"
#include "flotilla/tests/support/thread_cluster.h"
#include "flotilla/trainer/scoring/metrics.h"

namespace flotilla {
namespace {

void on_trainers(int servers, int trainers, const std::function<void(Fleet&)>& work) {
  ThreadCluster(servers, trainers).run([&](Fleet& fleet) {
    fleet.distributed_optimizer(SGD()).minimize(layers::create_parameter({1}));
    if (!serve_or_join(fleet)) return;
    work(fleet);
    fleet.stop_worker();
  });
}

TEST(Collectives, ReduceElementByElement) {
  on_trainers(2, 3, [](Fleet& fleet) {
    const double rank = fleet.worker_index();
    for (const DataType dtype : {kFloat32, kFloat64, kInt64}) {
      const Tensor own = tensor_of(dtype, {1, 2}, {rank, 5 - 2 * rank});
      EXPECT_THAT(numbers_in(fleet.all_reduce(own)), ElementsAre(3, 9));
      EXPECT_THAT(metrics::sum(fleet, own).shape(), ElementsAre(1, 2));
      EXPECT_THAT(numbers_in(metrics::min(fleet, own)), ElementsAre(0, 1));
      EXPECT_THAT(numbers_in(metrics::max(fleet, own)), ElementsAre(2, 5));
      EXPECT_EQ(numbers_in(own)[0], rank);
    }
    EXPECT_FAILS(kInvalidArgument, "all_reduce",
                 fleet.all_reduce(Tensor(kFloat32, {1 + fleet.worker_index()})));
    fleet.barrier();
  });
}

TEST(GlobalMetrics, WeighEveryExampleAlike) {
  on_trainers(1, 3, [](Fleet& fleet) {
    const int64_t examples = std::vector<int64_t>{1, 0, 7}[fleet.worker_index()];
    const double error = Numbers{30, 0, 2}[fleet.worker_index()];
    EXPECT_EQ(metrics::mae(fleet, error, examples), 4);
    EXPECT_EQ(metrics::mse(fleet, error, examples), 4);
    EXPECT_EQ(metrics::rmse(fleet, error, examples), 2);
    EXPECT_EQ(metrics::acc(fleet, examples / 2, examples), 0.375);
    EXPECT_TRUE(std::isnan(metrics::acc(fleet, 0, 0)));
    EXPECT_EQ(metrics::auc(fleet, Tensor::from<int64_t>({2}, {1, 4}), Tensor(kInt64, {2})), 0.5);
  });
}

// Shard 1 has only negatives. A centre of -9 is a click rate near one in ten thousand.
TEST(GlobalMetrics, AucOverUnevenShardsIsCloseToExact) {
  for (const double centre : {0, -9}) {
    std::vector<std::pair<Numbers, Numbers>> shards;
    BinaryMetrics exact;
    for (const int rows : {5000, 300, 0, 17}) {
      Numbers scores = random_numbers(rows, rows);
      Numbers labels = random_numbers(rows, rows + 1);
      for (int i = 0; i < rows; ++i) {
        labels[i] = rows != 300 && labels[i] < scores[i] ? 1 : 0;
        scores[i] = logistic(centre + scores[i] / 2);
        exact.add(scores[i], labels[i] == 1);
      }
      shards.emplace_back(scores, labels);
    }
    const double expected = exact.auc().value_or(0);
    on_trainers(2, 4, [&](Fleet& fleet) {
      const auto& [scores, labels] = shards[fleet.worker_index()];
      metrics::AucStatistics counts;
      counts.update(Tensor::from({std::ssize(scores), 1}, scores),
                    tensor_of(kInt64, {std::ssize(labels), 1}, labels));
      EXPECT_NEAR(metrics::auc(fleet, counts.stat_pos(), counts.stat_neg()), expected, 1e-5);
    });
  }
}

TEST(GlobalMetrics, AucTakesTheLastColumnAndRefusesWhatIsNoProbability) {
  on_trainers(0, 1, [](Fleet& fleet) {
    metrics::AucStatistics counts;
    counts.update(Tensor::from<float>({3, 2}, {0, 1, 1, 0, 0, 1}),
                  Tensor::from<float>({3}, {1, 0, -100}));
    EXPECT_FAILS(kInvalidArgument, "a probability is 2",
                 counts.update(Tensor::from<float>({2}, {1, 2}), Tensor(kInt64, {2})));
    EXPECT_FAILS(kInvalidArgument, "each row needs one label",
                 counts.update(Tensor(kFloat32, {2}), Tensor(kInt64, {3})));
    EXPECT_EQ(metrics::auc(fleet, counts.stat_pos(), counts.stat_neg()), 1);
  });
}

}  // namespace
}  // namespace flotilla

// What is copied between the host and a device, and when the host waits.
#include "flotilla/tests/support/test_device.h"
#include "flotilla/tests/support/testing.h"
#include "flotilla/tests/support/thread_cluster.h"

namespace flotilla {
namespace {

using ::testing::AllOf;
using ::testing::Ge;
using ::testing::Le;

constexpr int64_t kClickRows = 200;
constexpr int64_t kDistinctIds = 10;
constexpr int64_t kRowWidth = 256;
constexpr int64_t kRowBytes = kDistinctIds * kRowWidth * 4;
constexpr int64_t kDenseBytes = (kRowWidth * 8 + 8 + 8 + 1) * 4;
// Labels, the lists for pooling and for scattering, and a pair for each pooled column.
constexpr int64_t kMostListBytes = kClickRows * (4 + 3 * 8) + kRowWidth * 16 + 512;

// Returns the counts of the last of several training steps.
DeviceCounts steady_step(int servers) {
  DeviceCounts counts;
  ThreadCluster(servers, 1).run([&](Fleet& fleet) {
    const Variable ids = layers::data("ids", {-1, 1}, kInt64, {.lod_level = 1});
    const Variable pooled = layers::sequence_pool(layers::sparse_embedding(ids, kRowWidth), "sum");
    const Variable hidden =
        layers::fc(pooled, 8, {.act = "relu", .param_attr = {.learning_rate = 2}});
    const Variable loss = layers::mean(layers::sigmoid_cross_entropy_with_logits(
        layers::fc(hidden, 1), layers::data("label", {-1, 1}), {.normalize = true}));
    fleet.distributed_optimizer(Adam({.grad_clip = {.global_norm = 1}})).minimize(loss);
    if (!serve_or_join(fleet)) return;
    std::vector<int64_t> values;
    std::vector<int64_t> offsets = {0};
    for (int64_t row = 0; row < kClickRows; ++row) {
      values.push_back(row % kDistinctIds);
      offsets.push_back(row + 1);
    }
    const Feed feed = {{"ids", Tensor::from({kClickRows, 1}, values, offsets)},
                       {"label", Tensor(kFloat32, {kClickRows, 1})}};
    ParallelExecutor executor({.main_program = fleet.main_program(), .places = {TestPlace()}});
    for (int step = 0; step < 6; ++step) {
      executor.run({loss}, feed);
      counts = take_counts(TestPlace());
    }
    fleet.stop_worker();
  });
  return counts;
}

TEST(SteadyStep, AloneMovesOnlyDistinctRowsAndAllocatesNothing) {
  const DeviceCounts counts = steady_step(0);
  EXPECT_EQ(counts.allocations, 0);
  EXPECT_EQ(counts.waits, 1);
  EXPECT_THAT(counts.uploaded_bytes, AllOf(Ge(kRowBytes), Le(kRowBytes + kMostListBytes)));
  EXPECT_THAT(counts.downloaded_bytes, AllOf(Ge(kRowBytes), Le(2 * kRowBytes + 64)));
}

TEST(SteadyStep, OfATrainerAlsoMovesDenseParametersAndWaitsOnlyToSend) {
  const DeviceCounts counts = steady_step(2);
  constexpr int64_t kBoth = kRowBytes + kDenseBytes;
  EXPECT_EQ(counts.allocations, 0);
  EXPECT_EQ(counts.waits, 1);
  EXPECT_THAT(counts.uploaded_bytes, AllOf(Ge(kBoth), Le(kBoth + kMostListBytes)));
  EXPECT_THAT(counts.downloaded_bytes, AllOf(Ge(kBoth), Le(kBoth + 64)));
}

using Transfers = ProgramTest;

TEST_F(Transfers, AParameterThatIsOnlyReadIsUploadedOnceUntilItChanges) {
  const Variable y = layers::square(layers::create_parameter({1}, kFloat64, {"w"}));
  Executor executor{TestPlace()};
  for (const double w : {2.0, 3.0}) {
    global_scope().set("w", Tensor::from<double>({1}, {w}));
    take_counts(TestPlace());
    for (int run = 0; run < 3; ++run)
      EXPECT_EQ(executor.run(default_main_program(), {}, {y})[0].item(), w * w);
    EXPECT_EQ(take_counts(TestPlace()).uploaded_bytes, 8);
  }
}

TEST_F(Transfers, ADownloadKeepsItsSourceFromBeingOverwritten) {
  Accelerator* device = Accelerator::at(TestPlace(TestPlace::kEagerKernels));
  Tensor device_tensor = transfer_to(Tensor::from<double>({1}, {1}), device);
  const Tensor back = start_download(device_tensor);
  const DeviceGuard on_device(device);
  auto* to = overwrite<double>(device_tensor, {1});
  TestDevice::for_each(1, [=](int64_t i) { to[i] = 2; });
  device->wait_for_downloads();
  EXPECT_EQ(back.item(), 1);
}

TEST_F(Transfers, IdsAreCutUpOnTheHost) {
  const Variable ids = layers::data("ids", {-1, 2}, kInt64);
  const Variable rows = layers::sparse_embedding(layers::split(ids, {1, 1}, 1)[1], 1);
  executor_.run(default_startup_program());
  take_counts(TestPlace());
  Executor(TestPlace()).run(default_main_program(), {{"ids", Tensor(kInt64, {3, 2})}}, {rows});
  EXPECT_EQ(take_counts(TestPlace()).downloaded_bytes, 3 * 4);
}

TEST_F(Transfers, RunningOutOfMemoryIsAnErrorThatLeavesTheDeviceUsable) {
  const Variable y = layers::mean(layers::relu(layers::data("x", {-1})));
  Executor executor{TestPlace(TestPlace::kOneMebibyte)};
  const auto run = [&](int64_t count) {
    const Feed feed = {{"x", Tensor::from({count}, std::vector<float>(count, 2))}};
    return executor.run(default_main_program(), feed, {y})[0].item();
  };
  EXPECT_FAILS(kOutOfMemory, "test device 3 is out of memory", run(200'000));
  // Each needs what the sizes before it have left idle.
  for (const int64_t count : {90'000, 20'000, 110'000, 40'000}) EXPECT_NEAR(run(count), 2, 1e-5);
}

}  // namespace
}  // namespace flotilla

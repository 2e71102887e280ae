// Whole programs give on a device what they give on the CPU.
#include <cmath>

#include "flotilla/tests/support/on_each_device.h"
#include "flotilla/tests/support/random_model.h"
#include "flotilla/tests/support/thread_cluster.h"

namespace flotilla {
namespace {

using DeviceTraining = OnEachDevice;
INSTANTIATE_ON_EACH_DEVICE(DeviceTraining);

void append_numbers(const std::vector<Tensor>& tensors, Numbers& all) {
  for (const Tensor& tensor : tensors)
    std::ranges::copy(numbers_in(tensor), std::back_inserter(all));
}

// Returns the fetches of some steps, which the teams of places take in turn. Several steps fetch
// nothing, so that the host runs ahead of the device.
Numbers random_model_steps(int seed, const std::vector<std::vector<Place>>& teams) {
  const FreshDefaults defaults;
  RandomModel model(seed);
  const Program test = default_main_program().clone(true);
  (seed % 3 != 0 ? model.optimizer()
                 : SGD({.learning_rate = 0.5, .grad_clip = {.global_norm = 0.1}}))
      .minimize(model.loss());
  Executor(teams.front().front()).run(default_startup_program());
  std::vector<ParallelExecutor> executors;
  executors.reserve(teams.size());
  for (const std::vector<Place>& places : teams)
    executors.emplace_back(ParallelExecutorOptions{.places = places});
  const std::vector<Variable> fetches = {model.loss(), model.output()};
  Numbers all;
  size_t turn = 0;
  for (const int rows : {10, 1, 7, 7, 7, 7, 7, 0, 2, 9}) {
    const Feed feed = RandomModel::rows(static_cast<int>(turn) * 10, rows);
    append_numbers(
        executors[turn++ % teams.size()].run(rows == 7 ? std::vector<Variable>() : fetches, feed),
        all);
  }
  for (const Place& place : {teams.back().back(), Place(CPUPlace())})
    append_numbers(Executor(place).run(test, RandomModel::rows(0, 11), fetches), all);
  return all;
}

TEST_P(DeviceTraining, RandomModelsMatchTheCpuAndRepeatBitForBit) {
  for (int seed = 0; seed < 16; ++seed) {
    const Numbers first = random_model_steps(seed, {{place()}});
    ASSERT_THAT(first, Pointwise(DoubleNear(1e-10), random_model_steps(seed, {{CPUPlace()}})))
        << "seed " << seed;
    for (const Place& again : every_order())
      ASSERT_EQ(random_model_steps(seed, {{again}}), first) << "seed " << seed;
  }
}

TEST_P(DeviceTraining, PlacesMayTakeTurnsOnOneScopeOrShareABatch) {
  const Place other = is_gpu() ? CUDAPlace(cuda_device_count() - 1) : every_order().back();
  for (int seed = 0; seed < 8; ++seed) {
    ASSERT_THAT(random_model_steps(seed, {{place()},
                                          {CPUPlace(), CPUPlace()},
                                          {place(), other},
                                          {other},
                                          {CPUPlace(), place(), place()}}),
                Pointwise(DoubleNear(1e-10), random_model_steps(seed, {{CPUPlace()}})))
        << "seed " << seed;
  }
}

// Trains on a batch so large that its sums take several rounds, with one id in half of the rows.
Numbers large_batch_steps(const Place& place) {
  constexpr int64_t kRows = 9000;
  const FreshDefaults defaults;
  const Variable rows =
      layers::sparse_embedding(layers::data("id", {-1, 1}, kInt64), 3, {.dtype = kFloat64});
  const Variable loss = layers::mean(
      layers::square_error_cost(layers::fc(rows, 2), layers::data("label", {-1, 2}, kFloat64)));
  SGD({.learning_rate = 1}).minimize(loss);
  std::vector<int64_t> ids(kRows);
  for (int64_t row = 0; row < kRows; ++row) ids[row] = row % 2 == 0 ? 0 : row * row % 301;
  const Feed feed = {{"id", Tensor::from({kRows, 1}, ids)},
                     {"label", Tensor::from({kRows, 2}, random_numbers(2 * kRows, 1))}};
  Executor executor(place);
  executor.run(default_startup_program());
  executor.run(default_main_program(), feed);
  Numbers all;
  append_numbers(executor.run(default_main_program(), feed, {loss, rows}), all);
  return all;
}

TEST_P(DeviceTraining, ALargeBatchWithAPopularIdMatchesTheCpuAndRepeatsBitForBit) {
  const Numbers first = large_batch_steps(place());
  EXPECT_THAT(first, Pointwise(DoubleNear(1e-13), large_batch_steps(CPUPlace())));
  EXPECT_EQ(large_batch_steps(place()), first);
}

Numbers cluster_steps(const Place& place, Mode mode, int trainers) {
  Numbers all;
  ThreadCluster(2, trainers).run([&](Fleet& fleet) {
    RandomModel model(4);
    const Program test = default_main_program().clone(true);
    fleet
        .distributed_optimizer(Momentum({.learning_rate = 0.1}),
                               {.mode = mode, .geo_steps = 3, .merge_steps = 2})
        .minimize(model.loss());
    if (!serve_or_join(fleet)) return;
    Executor executor(place);
    for (int step = 0; step < 8; ++step)
      executor.run(fleet.main_program(), RandomModel::rows(step * 9 + fleet.worker_index(), 5));
    fleet.barrier_worker();
    if (fleet.is_first_worker())
      append_numbers(executor.run(test, RandomModel::rows(0, 11), {model.output()}), all);
    fleet.stop_worker();
  });
  return all;
}

// Only sync repeats with several trainers.
TEST_P(DeviceTraining, TrainersMatchTheCpusInEachKindOfExchange) {
  for (const auto& [mode, trainers] :
       {std::pair(Mode::kSync, 2), {Mode::kAsync, 1}, {Mode::kGeo, 1}}) {
    EXPECT_THAT(cluster_steps(place(), mode, trainers),
                Pointwise(DoubleNear(1e-10), cluster_steps(CPUPlace(), mode, trainers)))
        << "mode " << static_cast<int>(mode);
  }
}

// Trains in one process from the folder's checkpoint until `steps` steps are done in all, and
// returns the saved model's scores.
Numbers resumed_steps(const Place& place, const TempFolder& folder, int steps) {
  const FreshDefaults defaults;
  RandomModel model(4);
  const Program test = default_main_program().clone(true);
  Fleet fleet;
  fleet.init(PaddleCloudRoleMaker());
  fleet.distributed_optimizer(Adam()).minimize(model.loss());
  fleet.keep_checkpoints({.folder = folder / "checkpoints"});
  Executor executor(place);
  executor.run(fleet.startup_program());
  fleet.init_worker();
  for (auto step = static_cast<int>(fleet.resume().value_or(Position()).rows); step < steps; ++step)
    executor.run(fleet.main_program(), RandomModel::rows(step * 5, 5));
  fleet.save_checkpoint({.rows = steps});
  std::vector<Variable> feeds;
  for (const char* name : {"dense", "slot0", "slot1"})
    feeds.push_back(test.global_block().var(name));
  fleet.save_inference_model(folder / "model", feeds, {model.output()});
  fleet.stop_worker();
  const InferenceModel saved = load_inference_model(folder / "model");
  Feed feed = RandomModel::rows(0, 11);
  feed.erase("class");
  return numbers_in(executor.run(saved.program, feed, saved.targets, saved.scope)[0]);
}

TEST_P(DeviceTraining, CheckpointsAndModelsMoveToAndFromTheCpu) {
  const TempFolder folder;
  resumed_steps(place(), folder, 2);
  resumed_steps(CPUPlace(), folder, 4);
  EXPECT_THAT(resumed_steps(place(), folder, 6),
              Pointwise(DoubleNear(1e-10), resumed_steps(CPUPlace(), TempFolder(), 6)));
}

TEST_P(DeviceTraining, ABadGradientIsNamedAndNotApplied) {
  const FreshDefaults defaults;
  const Variable w = layers::create_parameter({1}, kFloat32, {"w", initializer::constant(0)});
  const Variable x = layers::data("x", {-1, 1});
  Fleet fleet;
  fleet.init(PaddleCloudRoleMaker());
  fleet.distributed_optimizer(SGD()).minimize(
      layers::mean(layers::elementwise_mul(x, layers::sqrt(w))));
  fleet.init_worker();
  Executor executor(place());
  for (const auto& [given, result] : {std::pair(1.0F, "infinite"), {0.0F, "NaN"}}) {
    EXPECT_FAILS(kBadData, std::string("the gradient of 'w' became ") + result,
                 executor.run(fleet.main_program(), {{"x", Tensor::from<float>({1, 1}, {given})}}));
  }
  EXPECT_EQ(global_scope().get("w").item(), 0);
  fleet.stop_worker();
}

TEST_P(DeviceTraining, UsersOpsAreRefusedByName) {
  const FreshDefaults defaults;
  Variable x = layers::data("x", {1});
  const std::array<std::string, 2> types = {"mine_on_" + GetParam().name,
                                            "too_on_" + GetParam().name};
  for (const std::string& type : types) {
    register_op({.type = type,
                 .shape_rule = [](ShapeRuleContext& op) { op.set_output_like("Out", "X"); },
                 .kernel = [](CpuKernelContext&) {}});
    x = layers::custom(type, {{"X", {x}}}).front();
  }
  EXPECT_FAILS(kInvalidArgument, fmt::format("kernel for '{}', '{}'; run", types[0], types[1]),
               Executor(place()).run(default_main_program(), {{"x", Tensor(kFloat32, {1})}}, {x}));
}

TEST_P(DeviceTraining, RoundedProductsStayWithinTheirPrecision) {
  constexpr int64_t kSize = 128;
  const FreshDefaults defaults;
  const Variable x = layers::data("x", {2, kSize, kSize});
  const Variable product = layers::matmul(x, x, {.transpose_y = true});
  const Feed feed = {{"x", tensor_of(kFloat32, x.shape(), random_numbers(2 * kSize * kSize, 1))}};
  const auto run = [&](const Place& where, Precision precision) {
    return numbers_in(Executor(where, Scope(), precision).run(x.program(), feed, {product})[0]);
  };
  const Numbers exact = run(CPUPlace(), Precision::kFull);
  EXPECT_EQ(run(CPUPlace(), Precision::kTf32), exact);
  const Numbers full = run(place(), Precision::kFull);
  EXPECT_THAT(full, Pointwise(DoubleNear(1e-4), exact));
  for (const Precision precision : {Precision::kTf32, Precision::kBfloat16}) {
    const Numbers rough = run(place(), precision);
    EXPECT_THAT(rough, Pointwise(DoubleNear(precision == Precision::kTf32 ? 0.05 : 0.2), exact));
    // cuBLAS is free not to use TF32.
    if (is_gpu() && precision == Precision::kTf32) continue;
    EXPECT_EQ(rough != full, Accelerator::at(place())->driver().multiplies_bfloat16());
  }
}

TEST_P(DeviceTraining, MoreThanItsMemoryIsAPlainError) {
  const FreshDefaults defaults;
  const Variable huge = layers::mean(layers::fill_constant({int64_t{1} << 39}, kFloat64, 1));
  const Variable small = layers::mean(layers::fill_constant({3}, kFloat64, 1));
  Executor executor(place());
  EXPECT_FAILS(kOutOfMemory, "is out of memory", executor.run(huge.program(), {}, {huge}));
  EXPECT_NEAR(executor.run(small.program(), {}, {small})[0].item(), 1, 1e-15);
}

}  // namespace
}  // namespace flotilla

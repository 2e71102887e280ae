#include <algorithm>
#include <array>
#include <cmath>
#include <mutex>

#include "flotilla/runtime/cuda/cuda_backend.h"
#include "flotilla/runtime/device/copy_ops.h"
#include "flotilla/runtime/execution/prepared_block.h"
#include "flotilla/runtime/table/sparse_table.h"
#include "flotilla/runtime/tensor/shape.h"
#include "flotilla/tests/ops/op_cases.h"
#include "flotilla/tests/support/on_each_device.h"
#include "flotilla/tests/support/thread_cluster.h"

namespace flotilla {
namespace {

using ::testing::IsSupersetOf;

void note_ops(const Program& program, NameSet& seen) {
  for (int b = 0; b < program.num_blocks(); ++b) {
    for (const std::string& type : op_types(program.block(b))) seen.insert(type);
  }
}

// One case's program. Its arrays are the inputs, and then the table if it has one.
class Trial {
 public:
  Trial(const LayerCase& layer, DataType dtype, const Place& place = CPUPlace())
      : case_(layer), dtype_(dtype), executor_(place) {
    for (const CaseInput& input : layer.inputs) {
      Shape shape = input.shape;
      if (!input.offsets.empty()) shape[0] = -1;
      inputs_.push_back(layers::data(fmt::format("in{}", inputs_.size()), shape,
                                     input.is_ids ? kInt64 : dtype,
                                     {.lod_level = input.offsets.empty() ? 0 : 1}));
      inputs_.back().set_stop_gradient(input.is_ids || !input.is_differentiated);
      arrays.push_back(input.values.empty()
                           ? random_numbers(element_count(input.shape), arrays.size())
                           : input.values);
    }
    outputs_.push_back(layer.build(inputs_, dtype));
    default_startup_program().set_random_seed(kCaseSeed);
    executor_.run(default_startup_program());
    if (global_scope().has(kTable)) arrays.push_back(random_numbers(size_t{kTableRows} * 2, 99));
  }

  Tensor forward() { return run(outputs_).front(); }

  bool has_gradient(size_t array) const {
    return array == inputs_.size() || !inputs_[array].desc().stop_gradient;
  }

  // The loss weighs each element of the result differently. A table's gradient shows in a step.
  void add_backward() {
    const Variable offset = layers::create_parameter({1}, dtype_);
    const Tensor weights =
        tensor_of(dtype_, case_.shape, random_numbers(element_count(case_.shape), 42));
    Variable weight =
        layers::create_parameter(case_.shape, dtype_, {"weights", initializer::values(weights)});
    weight.set_stop_gradient(true);
    outputs_.push_back(layers::elementwise_add(
        layers::mean(layers::elementwise_mul(outputs_[0], weight)), offset));
    SGD({.learning_rate = 1}).minimize(outputs_[1]);
    executor_.run(default_startup_program());
  }

  double loss() { return run({outputs_[1]}).front().item(); }

  Numbers gradient(size_t array) {
    if (array < inputs_.size()) {
      const Block block = default_main_program().global_block();
      return numbers_in(run({block.var(inputs_[array].name() + "@GRAD")}).front());
    }
    loss();
    Tensor after;
    table_in(global_scope(), kTable).read(table_ids(), SparseTable::Absent::kZero, after);
    Numbers change = numbers_in(after);
    for (size_t i = 0; i < change.size(); ++i) change[i] = arrays.back()[i] - change[i];
    return change;
  }

  NameSet ops_that_ran() const {
    NameSet seen;
    note_ops(default_main_program(), seen);
    note_ops(default_startup_program(), seen);
    const PreparedBlock prepared(default_main_program(), 0, global_scope(), names_of(inputs_),
                                 names_of(outputs_), Precision::kFull, executor_.place());
    for (const OpDesc& op : prepared.ops()) seen.insert(op.type);
    return seen;
  }

  Arrays arrays;

 private:
  static std::vector<int64_t> table_ids() { return {0, 1, 2, 3, 4}; }

  std::vector<Tensor> run(const Variables& fetches) {
    executor_.run(default_startup_program());
    if (arrays.size() > inputs_.size()) {
      table_in(global_scope(), kTable)
          .assign({0,
                   {Tensor::from({kTableRows}, table_ids()),
                    tensor_of(dtype_, {kTableRows, 2}, arrays.back())}});
    }
    Feed feed;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      feed[inputs_[i].name()] =
          tensor_of(inputs_[i].dtype(), case_.inputs[i].shape, arrays[i], case_.inputs[i].offsets);
    }
    return executor_.run(default_main_program(), feed, fetches);
  }

  FreshDefaults defaults_;
  const LayerCase& case_;
  DataType dtype_;
  Executor executor_;
  Variables inputs_;
  Variables outputs_;  // The result, and then the loss.
};

void expect_forward(const LayerCase& layer, DataType dtype, double tolerance) {
  Trial trial(layer, dtype);
  const Tensor result = trial.forward();
  ASSERT_EQ(result.shape(), layer.shape);
  ASSERT_EQ(result.dtype(), dtype);
  Numbers expected(result.size());
  for (int i = 0; i < result.size(); ++i) expected[i] = layer.expected(trial.arrays, i);
  EXPECT_THAT(numbers_in(result), Pointwise(DoubleNear(tolerance), expected));
}

Numbers finite_differences(Trial& trial, size_t array) {
  constexpr double kStep = 1e-6;
  Numbers slopes;
  for (double& element : trial.arrays[array]) {
    const double original = element;
    element = original + kStep;
    const double above = trial.loss();
    element = original - kStep;
    slopes.push_back((above - trial.loss()) / (2 * kStep));
    element = original;
  }
  return slopes;
}

class LayerHarness : public ::testing::TestWithParam<LayerCase> {};

TEST_P(LayerHarness, MatchesItsFormulaAndFiniteDifferences) {
  expect_forward(GetParam(), kFloat64, 1e-11);
  expect_forward(GetParam(), kFloat32, 1e-5);

  Arrays exact;
  for (const DataType dtype : {kFloat64, kFloat32}) {
    Trial trial(GetParam(), dtype);
    NameSet seen = trial.ops_that_ran();
    trial.add_backward();
    exact.resize(trial.arrays.size());
    for (size_t array = 0; array < trial.arrays.size(); ++array) {
      if (!trial.has_gradient(array)) continue;
      if (dtype == kFloat64) exact[array] = finite_differences(trial, array);
      EXPECT_THAT(trial.gradient(array),
                  Pointwise(DoubleNear(dtype == kFloat64 ? 1e-8 : 1e-5), exact[array]))
          << "input " << array;
    }
    seen.merge(trial.ops_that_ran());
    EXPECT_THAT(seen, IsSupersetOf(GetParam().ops));
  }
}

// The loss is linear, so each step's gradient is what is fed. Elements 0 and 1 are a dense
// parameter, which two servers cut in two. Elements 2 and 3 are rows of a table, of which a step
// touches one.
void train_four_elements(const UpdateCase& update, bool dressed, Fleet& fleet, const Place& place,
                         const std::function<void(const Program&)>& note) {
  const ParamAttr plain{.initializer = initializer::constant(0.5)};
  const ParamAttr own{.initializer = plain.initializer,
                      .learning_rate = 0.5,
                      .regularizer = Regularizer{.l2 = 0.3}};
  const Variable w = layers::create_parameter({2, 1}, kFloat64, dressed ? own : plain);
  const Variable row =
      layers::sparse_embedding(layers::data("id", {-1, 1}, kInt64), 1, {plain, kFloat64});
  const Variable weights = layers::concat({w, row}, 0);
  const Variable loss = layers::reduce_sum(
      layers::elementwise_mul(layers::data("slopes", {-1, 1}, kFloat64), weights));
  const Optimizer optimizer =
      dressed ? update.make(exponential_decay(0.1, 2, 0.5), {0.05, 0.1},
                            {.global_norm = 0.9, .max_value = 0.4, .min_value = -0.5})
              : update.make(0.1, {}, {});
  fleet.distributed_optimizer(optimizer, {.min_block_size = 1}).minimize(loss);
  note(fleet.main_program());
  note(fleet.startup_program());
  if (!serve_or_join(fleet)) return;

  Executor executor(place);
  std::array<Weight, 4> elements;
  elements[2].is_in_table = elements[3].is_in_table = true;
  int t = 0;
  for (const int id : {2, 2, 3, 2, 3, 3, 2, 3}) {
    const Numbers slopes = random_numbers(3, ++t);
    const Feed feed = {{"id", Tensor::from<int64_t>({1, 1}, {id})},
                       {"slopes", Tensor::from({3, 1}, slopes)}};
    EXPECT_THAT(numbers_in(executor.run(fleet.main_program(), feed, {weights}).front()),
                Pointwise(DoubleNear(1e-13), {elements[0].w, elements[1].w, elements[id].w}))
        << "before step " << t << " on " << fleet.server_num() << " servers";
    for (int i = 0; i < 3; ++i) {
      Weight& element = elements[i < 2 ? i : id];
      double g = slopes[i];
      double rate = 0.1;
      if (dressed) {
        g = std::clamp(g * std::min(1.0, 0.9 / std::hypot(slopes[0], slopes[1], slopes[2])), -0.5,
                       0.4);
        g += i < 2 ? 0.3 * element.w
                   : 0.1 * element.w + (element.w == 0 ? 0 : std::copysign(0.05, element.w));
        rate *= std::pow(0.5, (t - 1) / 2.0) * (i < 2 ? 0.5 : 1);
      }
      update.expected(element, g, rate, t);
    }
  }
  fleet.stop_worker();
}

class UpdateHarness : public ::testing::TestWithParam<UpdateCase> {};

TEST_P(UpdateHarness, MatchesItsFormulaAloneAndOnServers) {
  std::mutex mutex;
  NameSet seen;
  const auto note = [&](const Program& program) {
    const std::lock_guard lock(mutex);
    note_ops(program, seen);
  };
  for (const int servers : {0, 2}) {
    for (const bool dressed : {false, true}) {
      ThreadCluster(servers, 1).run([&](Fleet& fleet) {
        train_four_elements(GetParam(), dressed, fleet, CPUPlace(), note);
      });
    }
  }
  EXPECT_THAT(seen, IsSupersetOf(GetParam().ops));
}

constexpr auto kCaseName = [](const auto& test) { return test.param.name; };
INSTANTIATE_TEST_SUITE_P(Ops, LayerHarness, ::testing::ValuesIn(layer_cases()), kCaseName);
INSTANTIATE_TEST_SUITE_P(Ops, UpdateHarness, ::testing::ValuesIn(update_cases()), kCaseName);

// The result, and then each gradient.
Numbers results_on(const Place& place, const LayerCase& layer, DataType dtype, NameSet& seen) {
  Trial trial(layer, dtype, place);
  Numbers all = numbers_in(trial.forward());
  seen.merge(trial.ops_that_ran());
  trial.add_backward();
  for (size_t array = 0; array < trial.arrays.size(); ++array) {
    if (trial.has_gradient(array))
      std::ranges::copy(trial.gradient(array), std::back_inserter(all));
  }
  seen.merge(trial.ops_that_ran());
  return all;
}

NameSet ops_beside_a_device() { return {kToDevice, kToHost, kWaitForDevice, "non_finite"}; }

using DeviceHarness = OnEachDevice;
INSTANTIATE_ON_EACH_DEVICE(DeviceHarness);

TEST_P(DeviceHarness, EveryLayerMatchesTheCpusFloat64) {
  for (const LayerCase& layer : layer_cases()) {
    SCOPED_TRACE(layer.name);
    NameSet seen;
    const Numbers exact = results_on(CPUPlace(), layer, kFloat64, seen);
    for (const DataType dtype : {kFloat64, kFloat32}) {
      seen.clear();
      EXPECT_THAT(results_on(place(), layer, dtype, seen),
                  Pointwise(DoubleNear(dtype == kFloat64 ? 1e-11 : 1e-5), exact));
      EXPECT_THAT(seen, IsSupersetOf(layer.ops));
    }
  }
}

// A dense parameter after some steps of a lone process.
Numbers updated_on(const Place& place, const UpdateCase& update, DataType dtype, NameSet& seen) {
  const FreshDefaults defaults;
  const Variable w = layers::create_parameter({5}, dtype, {"w"});
  const Variable slopes = layers::data("slopes", {5}, dtype);
  Fleet fleet;
  fleet.init(PaddleCloudRoleMaker());
  fleet.distributed_optimizer(update.make(0.1, {0.05, 0.1}, {.global_norm = 0.9, .max_value = 0.4}))
      .minimize(layers::reduce_sum(layers::elementwise_mul(slopes, w)));
  fleet.init_worker();
  Executor executor(place);
  for (int step = 0; step < 5; ++step)
    executor.run(fleet.main_program(),
                 {{"slopes", tensor_of(dtype, {5}, random_numbers(5, step))}});
  const PreparedBlock prepared(fleet.main_program(), 0, global_scope(), {"slopes"}, {},
                               Precision::kFull, place);
  for (const OpDesc& op : prepared.ops()) seen.insert(op.type);
  fleet.stop_worker();
  return numbers_in(global_scope().get("w"));
}

TEST_P(DeviceHarness, EveryOptimizerMatchesItsFormulaAndTheCpusFloat64) {
  for (const UpdateCase& update : update_cases()) {
    SCOPED_TRACE(update.name);
    for (const int servers : {0, 2}) {
      ThreadCluster(servers, 1).run([&](Fleet& fleet) {
        train_four_elements(update, true, fleet, place(), [](const Program&) {});
      });
    }
    NameSet seen;
    const Numbers exact = updated_on(CPUPlace(), update, kFloat64, seen);
    EXPECT_THAT(updated_on(place(), update, kFloat32, seen), Pointwise(DoubleNear(1e-5), exact));
    EXPECT_THAT(seen, IsSupersetOf(ops_beside_a_device()));
  }
}

// The process's own registry may hold other tests' custom ops.
struct BuiltinOps : OpRegistry {
  BuiltinOps() { register_builtin_ops(*this); }
};

TEST(OpHarness, EveryOpHasACudaKernelButThoseThatServeTablesCountersAndTheNetwork) {
  if (!kHasCuda) GTEST_SKIP() << "this build has no CUDA";
  const BuiltinOps builtin;
  Names lacking;
  for (const std::string& type : builtin.types()) {
    if (builtin.find(type).kernel && !builtin.device_kernel(kCudaBackend, type))
      lacking.push_back(type);
  }
  EXPECT_THAT(lacking, ElementsAre("add_table_state", "auc", "check_step", "create_table",
                                   "ctr_accessor", "densify_rows", "distributed_lookup_table",
                                   "feed", "fetch", "increment", "learning_rate", "listen_and_serv",
                                   "lookup_table", "range", "recv", "send", "sequence_index",
                                   "shape", kToDevice, kToHost, "unique_ids", kWaitForDevice));
}

TEST(OpHarness, EveryRegisteredOpHasACase) {
  NameSet covered = ops_beside_a_device();
  // These show only over several steps or many draws, which state_test.cc takes.
  covered.insert({"auc", "ctr_accessor", "densify_rows", "show_click", "show_click_grad",
                  "truncated_gaussian_random"});
  covered.insert("sum_slices");  // Only a pass makes it, so the passes' tests have it.
  for (const LayerCase& layer : layer_cases()) covered.insert(layer.ops.begin(), layer.ops.end());
  for (const UpdateCase& update : update_cases())
    covered.insert(update.ops.begin(), update.ops.end());
  for (const std::string& type : BuiltinOps().types()) {
    EXPECT_TRUE(covered.contains(type)) << type << " needs a case in tests/ops/cases/";
  }
}

}  // namespace
}  // namespace flotilla

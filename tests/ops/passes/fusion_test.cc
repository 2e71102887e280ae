#include <random>

#include "flotilla/runtime/execution/prepared_block.h"
#include "flotilla/tests/support/on_each_device.h"
#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

constexpr int64_t kExamples = 40;
constexpr int kSlots = 3;

Feed random_batch(std::mt19937& random) {
  Feed feed = {{"x", tensor_of(kFloat32, {kExamples, 2}, random_numbers(kExamples * 2, random()))}};
  for (int slot = 0; slot < kSlots; ++slot) {
    std::vector<int64_t> ids;
    std::vector<int64_t> offsets = {0};
    for (int64_t e = 0; e < kExamples; ++e) {
      for (auto count = random() % 4; count > 0; --count) ids.push_back(random() % 9);
      offsets.push_back(std::ssize(ids));
    }
    feed[std::to_string(slot)] = Tensor::from({std::ssize(ids), 1}, ids, offsets);
  }
  return feed;
}

// What is fetched cannot be fused away. The slots share their ids, of which 0 is padding.
TEST(Fusion, ChangesNoBitOfPooledLookups) {
  for (const int64_t width : {1, 6, 16, 37}) {
    const FreshDefaults defaults;
    std::vector<Variable> rows;
    std::vector<Variable> parts = {layers::fc(layers::data("x", {-1, 2}), 3)};
    for (int slot = 0; slot < kSlots; ++slot) {
      const Variable ids = layers::data(std::to_string(slot), {-1, 1}, kInt64, {.lod_level = 1});
      rows.push_back(layers::sparse_embedding(ids, width, {{"table"}, kFloat32, 0}));
      parts.push_back(layers::sequence_pool(rows.back(), "sum"));
    }
    const Variable loss = layers::mean(layers::fc(layers::concat(parts, 1), 2, {.act = "tanh"}));
    Adagrad({.learning_rate = 0.1}).minimize(loss);

    const auto losses = [&](std::vector<Variable> fetches, int fused_ops) {
      Executor executor{CPUPlace(), Scope()};
      executor.run(default_startup_program());
      fetches.push_back(loss);
      const PreparedBlock block(default_main_program(), 0, executor.scope(), {"x", "0", "1", "2"},
                                names_of(fetches));
      EXPECT_EQ(std::ranges::count(block.ops(), "pool_rows", &OpDesc::type), fused_ops);
      std::mt19937 random(width);
      Numbers all(8);
      for (double& one : all)
        one = executor.run(default_main_program(), random_batch(random), fetches).back().item();
      return all;
    };
    const Numbers unfused = losses(rows, 0);
    EXPECT_EQ(losses({}, 1), unfused);
    EXPECT_EQ(losses(parts, kSlots), unfused);
    EXPECT_EQ(losses({rows[1], parts[1]}, 2), unfused);
  }
}

using FusionOnDevice = OnEachDevice;
INSTANTIATE_ON_EACH_DEVICE(FusionOnDevice);

// A factorisation machine with a deep part and a penalty on the squares, in the shapes that users
// may give it. Fetching the slots' rows keeps every slot's ops as they are.
TEST_P(FusionOnDevice, ChangesNoBitOfPairInteractions) {
  for (const auto& [width, variant] : {std::pair<int64_t, int>(16, 0), {1, 1}, {6, 2}, {37, 3}}) {
    const FreshDefaults defaults;
    const Variable numbers = layers::fc(layers::data("x", {-1, 2}), width);
    std::vector<Variable> rows;
    std::vector<Variable> fields;
    std::vector<Variable> squares;
    for (int slot = 0; slot < kSlots; ++slot) {
      const Variable ids = layers::data(std::to_string(slot), {-1, 1}, kInt64, {.lod_level = 1});
      const ParamAttr table{variant == 1 && slot == 1 ? "other" : "table",
                            initializer::uniform(-1, 1)};
      rows.push_back(layers::sparse_embedding(ids, width, {table, kFloat32, 0}));
      fields.push_back(layers::sequence_pool(rows.back(), "sum"));
      squares.push_back(layers::square(fields.back()));
    }
    const Variable penalty = layers::sum(squares);
    std::vector<Variable> members = fields;
    members.push_back(variant == 2 ? layers::sum({fields[0], layers::tanh(fields[1])}) : numbers);
    squares.insert(squares.begin(), layers::square(numbers));
    const Variable pairs =
        layers::elementwise_sub(layers::square(layers::sum(members)), layers::sum(squares));
    if (variant == 3) std::swap(members[0], members[3]);
    const Variable deep = layers::fc(layers::concat(members, 1), width, {.act = "tanh"});
    const Variable loss = layers::mean(layers::square(layers::sum({pairs, deep, penalty})));
    Adagrad({.learning_rate = 0.1}).minimize(loss);

    // Returns the losses of some steps, and the number of fused sums.
    const auto train = [&](std::vector<Variable> fetches) {
      Executor executor{place(), Scope()};
      executor.run(default_startup_program());
      fetches.push_back(loss);
      const PreparedBlock block(default_main_program(), 0, executor.scope(), {"x", "0", "1", "2"},
                                names_of(fetches));
      std::mt19937 random(width);
      Numbers losses(6);
      for (double& one : losses)
        one = executor.run(default_main_program(), random_batch(random), fetches).back().item();
      return std::pair(losses, std::ranges::count(block.ops(), "sum_slices", &OpDesc::type));
    };
    const auto [unfused, unfused_ops] = train(rows);
    const auto [fused, fused_ops] = train({});
    EXPECT_EQ(unfused_ops, 0);
    EXPECT_GE(fused_ops, 4);
    EXPECT_EQ(fused, unfused) << "variant " << variant;
    EXPECT_EQ(train({fields[1], squares[1], penalty}).first, unfused) << "variant " << variant;
    EXPECT_EQ(train({rows[0]}).first, unfused) << "variant " << variant;
  }
}

}  // namespace
}  // namespace flotilla

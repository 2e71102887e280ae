#include <random>

#include "flotilla/runtime/execution/prepared_block.h"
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

}  // namespace
}  // namespace flotilla

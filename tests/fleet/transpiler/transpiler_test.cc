#include "flotilla/fleet/transpiler/transpiler.h"

#include "flotilla/fleet/transpiler/slicing.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/tensor/shape.h"
#include "flotilla/tests/support/testing.h"
#include "flotilla/tests/support/thread_cluster.h"

namespace flotilla {
namespace {

using ::testing::Contains;
using ::testing::Not;
using Sizes = std::vector<int64_t>;

// Returns the number of elements in each block of a dense parameter.
Sizes block_sizes(const Shape& shape, int servers, int64_t min_block_size) {
  Sizes sizes = block_rows(shape, servers, min_block_size);
  for (int64_t& size : sizes) size *= element_count(shape, 1);
  return sizes;
}

// Returns `count` copies of `size`, followed by `last`.
Sizes repeated_then(int count, int64_t size, int64_t last) {
  Sizes sizes(count, size);
  sizes.push_back(last);
  return sizes;
}

TEST(Slicing, GivesFleetsBlocks) {
  EXPECT_EQ(block_sizes({3, 5}, 10, 1024), Sizes{15});
  EXPECT_EQ(block_sizes({28, 784}, 10, 1024), repeated_then(9, 2352, 784));
  EXPECT_EQ(block_sizes({8, 1020}, 10, 1024), Sizes(4, 2040));
  EXPECT_EQ(block_sizes({800, 10}, 10, 1024), repeated_then(6, 1150, 1100));
  EXPECT_EQ(block_sizes({28, 784}, 10, 8192), Sizes(2, 10976));
  EXPECT_EQ(block_sizes({8, 1020}, 10, 8192), Sizes{8160});
  EXPECT_EQ(block_sizes({6, 33, 33, 33}, 10, 8192), Sizes(6, 35937));
  EXPECT_EQ(block_sizes({1000, 1000}, 2, 8192), Sizes(2, 500'000));
  EXPECT_EQ(block_sizes({1000, 1000}, 2, 1'048'576), Sizes{1'000'000});
}

// Transpiles a model with one fully connected layer, for two servers and two trainers.
class Transpiler : public ProgramTest {
 protected:
  void minimize(const Optimizer& optimizer, const Variable& x,
                const DistributeTranspilerConfig& config = {}) {
    const Variable y = layers::fc(x, 1000, {.param_attr = {"fc_w"}, .bias_attr = {"fc_b"}});
    optimizer.minimize(layers::mean(layers::square_error_cost(y, layers::data("y", {-1, 1000}))));
    serialized_before_transpiling_ = local_.main.serialize() + local_.startup.serialize();
    transpile(config);
  }

  void transpile(const DistributeTranspilerConfig& config) {
    transpiler_ = DistributeTranspiler(config);
    transpiler_.transpile({.pservers = endpoints_, .trainers = 2});
  }

  ProgramPair trainer() const {
    return {transpiler_.get_trainer_program(), transpiler_.get_trainer_startup_program()};
  }
  ProgramPair server(int index) const {
    return {transpiler_.get_pserver_program(endpoints_[index]),
            transpiler_.get_startup_program(endpoints_[index])};
  }
  Names parameters_on(int index) const { return names_of(server(index).main.all_parameters()); }

  const Names endpoints_ = {"a:1", "b:1"};
  ProgramPair local_{default_main_program(), default_startup_program()};
  std::string serialized_before_transpiling_;
  DistributeTranspiler transpiler_;
};

TEST_F(Transpiler, AssignsBlocksRoundRobinUnderFleetsNames) {
  minimize(SGD(), layers::data("x", {-1, 1000}));
  EXPECT_THAT(parameters_on(0), ElementsAre("fc_b", "fc_w.block1"));
  EXPECT_THAT(parameters_on(1), ElementsAre("fc_w.block0"));
  const Program main = server(1).main;
  EXPECT_THAT(op_types(main.global_block()), ElementsAre("listen_and_serv"));
  ASSERT_EQ(main.num_blocks(), 3);
  EXPECT_THAT(op_types(main.block(1)), ElementsAre("learning_rate"));
  EXPECT_THAT(op_types(main.block(2)), ElementsAre("sgd"));
  EXPECT_THAT(main.block(2).var("fc_w@GRAD.block0").shape(), ElementsAre(500, 1000));
}

TEST_F(Transpiler, FollowsItsConfig) {
  minimize(SGD(), layers::data("x", {-1, 1000}), {.slice_var_up = false});
  EXPECT_THAT(parameters_on(1), ElementsAre("fc_w"));
  transpile({.min_block_size = 1'048'576});
  EXPECT_THAT(parameters_on(1), ElementsAre("fc_w"));
  transpile({.min_block_size = 500, .split_method = SplitMethod::kHashName});
  for (const char* block : {"fc_b.block0", "fc_b.block1", "fc_w.block0", "fc_w.block1"}) {
    EXPECT_THAT(parameters_on(static_cast<int>(hash_text(block) % 2)), Contains(block));
  }
  EXPECT_EQ(parameters_on(0).size() + parameters_on(1).size(), 4);
}

TEST_F(Transpiler, NamesWhatIsWrong) {
  EXPECT_FAILS(kFailedPrecondition, "before transpile", trainer());
  EXPECT_FAILS(kFailedPrecondition, "minimize first", transpile({}));
  EXPECT_FAILS(kInvalidArgument, "min_block_size is 0", transpile({.min_block_size = 0}));
  minimize(SGD(), layers::data("x", {-1, 2}));
  EXPECT_FAILS(kInvalidArgument, "'c:1' is not one of the servers",
               transpiler_.get_pserver_programs("c:1"));
  EXPECT_FAILS(kFailedPrecondition, "between connect and close", transpiler_.close());
}

TEST_F(Transpiler, ItsProgramsRunWithoutAFleet) {
  SGD({.learning_rate = 1})
      .minimize(
          layers::mean(layers::create_parameter({2}, kFloat32, {"w", initializer::constant(0)})));
  const ThreadCluster cluster(1, 1);
  const Names endpoints = cluster.endpoints();
  transpiler_.transpile({.pservers = endpoints});
  std::future<void> serving =
      std::async(std::launch::async, [programs = transpiler_.get_pserver_programs(endpoints[0])] {
        Executor executor;
        executor.run(programs.second);
        executor.run(programs.first);
      });
  transpiler_.connect();
  for (int step = 0; step < 3; ++step) executor_.run(transpiler_.get_trainer_program());
  transpiler_.close();
  serving.get();
  EXPECT_THAT(numbers_in(global_scope().get("w")), ElementsAre(-1.5, -1.5));
}

TEST_F(Transpiler, TheTrainerReceivesFirstAndSendsLast) {
  minimize(Adam(), layers::data("x", {-1, 1000}));
  EXPECT_THAT(op_types(trainer().main.global_block()),
              ElementsAre("recv", "mul", "elementwise_add", "elementwise_sub", "square", "mean",
                          "fill_constant", "mean_grad", "square_grad", "elementwise_sub_grad",
                          "elementwise_add_grad", "mul_grad", "check_step", "send"));
  EXPECT_TRUE(local_.startup.global_block().has_var("fc_w_moment1_0"));
  EXPECT_FALSE(trainer().startup.global_block().has_var("fc_w_moment1_0"));
}

TEST_F(Transpiler, ATablesRowsAreOnEveryServerAndOnNoTrainer) {
  minimize(Adagrad(),
           layers::sparse_embedding(layers::data("ids", {-1, 1}, kInt64), 8, {{"table"}}));
  EXPECT_THAT(parameters_on(0), Contains("table"));
  EXPECT_THAT(parameters_on(1), Contains("table"));
  EXPECT_THAT(op_types(trainer().main.global_block()), Contains("distributed_lookup_table"));
  EXPECT_THAT(op_types(trainer().main.global_block()), Not(Contains("lookup_table")));
  executor_.run(trainer().startup);
  EXPECT_EQ(global_scope().table_size("table"), 0);
}

TEST_F(Transpiler, ABlockStartsAsItsPartOfTheWhole) {
  minimize(Adam(), layers::data("x", {-1, 1000}));
  const Scope on_server;
  executor_.run(local_.startup);
  executor_.run(server(0).startup, {}, {}, on_server);
  const Numbers whole = numbers_in(global_scope().get("fc_w"));
  EXPECT_TRUE(numbers_in(on_server.get("fc_w.block1")) ==
              Numbers(whole.begin() + 500'000, whole.end()));
  EXPECT_THAT(on_server.get("fc_w_moment2_0.block1").shape(), ElementsAre(500, 1000));
  EXPECT_FALSE(on_server.has("fc_w"));
}

TEST_F(Transpiler, LeavesItsInputAloneAndGivesProgramsThatCanBeStored) {
  minimize(Adam(), layers::sparse_embedding(layers::data("ids", {-1, 1}, kInt64), 32));

  for (const ProgramPair& made : {trainer(), server(0), server(1)}) {
    for (const Program& program : {made.main, made.startup}) {
      EXPECT_EQ(Program::parse(program.serialize()).to_string(), program.to_string());
    }
  }
  EXPECT_EQ(local_.main.serialize() + local_.startup.serialize(), serialized_before_transpiling_);
}

}  // namespace
}  // namespace flotilla

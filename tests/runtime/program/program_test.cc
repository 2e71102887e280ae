#include <future>

#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

using Programs = ProgramTest;

Variable build_model() {
  const Variable rows =
      layers::sparse_embedding(layers::data("ids", {-1, 1}, kInt64), 2, {{"table"}});
  Variable loss = layers::mean(layers::fc(rows, 1));
  Adam().minimize(loss);
  return loss;
}

TEST_F(Programs, SwitchingReturnsThePreviousOne) {
  const Program main = default_main_program();
  const Program startup = default_startup_program();
  const Program other;
  EXPECT_EQ(switch_main_program(other), main);
  EXPECT_EQ(default_main_program(), other);
  EXPECT_EQ(switch_startup_program(other), startup);
  EXPECT_EQ(default_startup_program(), other);
}

TEST_F(Programs, GuardsRestoreAfterAnException) {
  const Program main = default_main_program();
  const Program startup = default_startup_program();
  const Scope scope = global_scope();
  EXPECT_FAILS(kInvalidArgument, "needs a name", {
    const FreshDefaults inner;
    EXPECT_NE(default_main_program(), main);
    EXPECT_NE(default_startup_program(), startup);
    EXPECT_NE(global_scope(), scope);
    layers::data("", {1});
  });
  EXPECT_EQ(default_main_program(), main);
  EXPECT_EQ(default_startup_program(), startup);
  EXPECT_EQ(global_scope(), scope);
}

TEST_F(Programs, EachThreadBuildsTheSameBytesInDefaultsOfItsOwn) {
  const std::string theirs =
      std::async(std::launch::async, [] { return build_model().program().serialize(); }).get();
  EXPECT_THAT(default_main_program().global_block().vars(), IsEmpty());
  EXPECT_EQ(build_model().program().serialize(), theirs);
}

TEST_F(Programs, ATestCloneTrainsNothingAndReadsNewIdsAsZeros) {
  const Variable loss = build_model();
  const Program test = default_main_program().clone(true);
  EXPECT_THAT(op_types(test.global_block()),
              ElementsAre("lookup_table", "mul", "elementwise_add", "mean"));
  executor_.run(default_startup_program());
  const Feed feed = {{"ids", Tensor::from<int64_t>({1, 1}, {5})}};
  EXPECT_EQ(executor_.run(test, feed, {loss}).front().item(), 0);
  EXPECT_EQ(global_scope().table_size("table"), 0);
  executor_.run(default_main_program(), feed);
  EXPECT_NE(executor_.run(test, feed, {loss}).front().item(), 0);
}

TEST_F(Programs, ACloneIsIndependent) {
  const Program copy = default_main_program().clone();
  layers::data("x", {1});
  EXPECT_FALSE(copy.global_block().has_var("x"));
}

TEST_F(Programs, SurviveBeingSerialised) {
  build_model();
  default_startup_program().set_random_seed(UINT64_MAX);
  for (const Program& program : {default_main_program(), default_startup_program()}) {
    const Program parsed = Program::parse(program.serialize());
    EXPECT_TRUE(parsed.global_block().ops() == program.global_block().ops());
    EXPECT_EQ(parsed.random_seed(), program.random_seed());
    EXPECT_EQ(parsed.to_string(), program.to_string());
  }
  EXPECT_THAT(default_main_program().to_string(), HasSubstr("adam("));
}

TEST_F(Programs, DamagedBytesAreAnErrorOrAProgramThatRunsSafely) {
  const Variable loss = build_model();
  const std::string bytes = default_main_program().serialize();
  executor_.run(default_startup_program());
  size_t refused = 0;
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string damaged = bytes;
    damaged[at] = static_cast<char>(damaged[at] ^ 1);
    try {
      executor_.run(Program::parse(damaged), {{"ids", Tensor(kInt64, {3, 1})}}, {loss});
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, bytes.size() / 2);
}

}  // namespace
}  // namespace flotilla

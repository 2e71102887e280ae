#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

using ::testing::ContainsRegex;

using Profiling = ProgramTest;

TEST_F(Profiling, CountsTheStepsAndOpsOfItsOwnLifetimeOnEveryThread) {
  const Variable loss = layers::mean(layers::fc(layers::data("x", {-1, 3}), 2));
  SGD().minimize(loss);
  executor_.run(default_startup_program());
  ParallelExecutor executor({.num_places = 3});
  const Feed feed = {{"x", Tensor(kFloat32, {6, 3})}};
  for (const int steps : {4, 2}) {
    executor.run({loss}, feed);
    const Profiler profiler;
    EXPECT_FAILS(kFailedPrecondition, "already", Profiler());
    for (int step = 0; step < steps; ++step) executor.run({loss}, feed);
    EXPECT_THAT(profiler.summary(), ContainsRegex("^" + std::to_string(steps) + " steps"));
    EXPECT_THAT(profiler.summary(), ContainsRegex(" 3\\.0  fc\n"));
    EXPECT_THAT(profiler.summary(), ContainsRegex(" 2\\.0  sgd\n"));
  }
}

}  // namespace
}  // namespace flotilla

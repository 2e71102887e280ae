#include "flotilla/deploy/cli/train/progress_line.h"

#include <gmock/gmock.h>

#include <cstdlib>

namespace flotilla {
namespace {

TEST(ProgressLine, GivesTheSpeedAndLossSinceTheLastLineOfThisRun) {
  setenv("FLOTILLA_PROGRESS", "plain", 1);
  ::testing::internal::CaptureStderr();
  ProgressLine line(1, 10'000);
  line.start_from({.rows = 1000, .loss_sum = 700, .seconds = 100});
  line.show(1, {1010, 707, 101});
  line.show(1, {3000, 1700, 110});
  line.show(1, {4000, 2000, 115});
  line.show(1, {6000, 2300, 120});
  unsetenv("FLOTILLA_PROGRESS");
  EXPECT_THAT(::testing::internal::GetCapturedStderr(),
              ::testing::MatchesRegex(
                  "[^\n]* 30% done, epoch 1/1, 200 examples/s, loss 0.5000, 4 min left\n"
                  "[^\n]* 60% done, epoch 1/1, 300 examples/s, loss 0.2000, 80 s left\n"));
}

}  // namespace
}  // namespace flotilla

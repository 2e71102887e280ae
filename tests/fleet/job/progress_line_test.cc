#include "flotilla/fleet/progress.h"

#include <gmock/gmock.h>

#include <cstdlib>

namespace flotilla {
namespace {

TEST(ProgressLine, GivesTheSpeedAndLossSinceTheLastLineOfThisRun) {
  setenv("FLOTILLA_PROGRESS", "plain", 1);
  ::testing::internal::CaptureStderr();
  job::ProgressLine line;
  const auto show = [&](job::Progress::Event event, const job::Totals& done) {
    line.show({.event = event, .epoch = 1, .epochs = 1, .total_examples = 10'000, .done = done});
  };
  show(job::Progress::Event::kBaseline, {.examples = 1000, .loss_sum = 700, .seconds = 100});
  show(job::Progress::Event::kStep, {1010, 707, 101});
  show(job::Progress::Event::kStep, {3000, 1700, 110});
  show(job::Progress::Event::kStep, {4000, 2000, 115});
  show(job::Progress::Event::kStep, {6000, 2300, 120});
  unsetenv("FLOTILLA_PROGRESS");
  EXPECT_THAT(::testing::internal::GetCapturedStderr(),
              ::testing::MatchesRegex(
                  "[^\n]* 30% done, epoch 1/1, 200 examples/s, loss 0.5000, 4 min left\n"
                  "[^\n]* 60% done, epoch 1/1, 300 examples/s, loss 0.2000, 80 s left\n"));
}

}  // namespace
}  // namespace flotilla

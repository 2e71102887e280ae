#include "flotilla/trainer/scoring/scoring_pipeline.h"

#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

using Pipeline = ProgramTest;

TEST_F(Pipeline, HandsBackGoodAndBadRowsInTheirOrderOnAnyNumberOfThreads) {
  const Variable x = layers::data("x", {-1, 1});
  const TrainedModel model{
      {.program = default_main_program(), .feed_names = {"x"}, .targets = {layers::scale(x, 2)}},
      DataSchema::of_variables({x}),
      /*is_raw=*/true};
  const auto is_good = [](int number) { return number % 7 != 0 && number / 1100 != 2; };
  for (const int threads : {1, 3}) {
    for (const int rows : {0, 1, 1024, 6001}) {
      Numbers expected;
      Numbers seen;
      ScoringPipeline pipeline(model, threads, [&](const Row& row, const Prediction* prediction) {
        seen.push_back(prediction != nullptr ? prediction->value : -row.features.at(0).value);
      });
      Row row;
      for (int number = 0; number < rows; ++number) {
        row.features = {{0, 0, static_cast<double>(number)}};
        pipeline.add(row, is_good(number));
        expected.push_back(is_good(number) ? 2 * number : -number);
      }
      pipeline.flush();
      EXPECT_EQ(seen, expected) << threads << " threads";
    }
  }
}

}  // namespace
}  // namespace flotilla

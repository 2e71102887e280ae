// The library calls that use a saved model, compared with the command.
#include <cmath>

#include "flotilla/tests/support/data.h"
#include "flotilla/tests/support/process.h"

namespace flotilla {
namespace {

class ToolCalls : public CommandTest {
 protected:
  ToolCalls() {
    folder_.write("rows", libsvm_rows(100));
    succeed(
        "train --holdout 0 --data rows --format libsvm --model lr --batch-size 10 --output out");
  }

  job::ScoreOptions scoring_of(const std::string& file) const {
    return {.model_dir = folder_ / "out", .data = {{folder_ / file}}};
  }
};

TEST_F(ToolCalls, PredictGivesTheCommandsScoresAndMarksBadRows) {
  std::vector<float> expected;
  for (const std::string& line : lines_in(succeed("predict --model-dir out --data rows")))
    expected.push_back(std::stof(line));

  folder_.write("mixed", libsvm_rows(100) + "1 oops\n");
  job::ScoreOptions options = scoring_of("mixed");
  EXPECT_FAILS(kBadData, "line 101", job::predict(options, [](const job::ScoredRow&) {}));
  options.max_bad_rows = 1;
  std::vector<float> scores;
  int bad_rows = 0;
  job::predict(options, [&](const job::ScoredRow& row) {
    EXPECT_EQ(row.is_bad, std::isnan(row.prediction.value));
    if (row.is_bad) {
      ++bad_rows;
    } else {
      scores.push_back(static_cast<float>(row.prediction.value));
    }
  });
  EXPECT_EQ(scores, expected);
  EXPECT_EQ(bad_rows, 1);
}

TEST_F(ToolCalls, EvaluateGivesTheCommandsMetrics) {
  const job::Metrics metrics = job::evaluate(scoring_of("rows"));
  EXPECT_EQ(metrics.rows, 100);
  EXPECT_TRUE(metrics.auc.has_value());
  EXPECT_FALSE(metrics.rmse.has_value());
  EXPECT_EQ(job::to_json(metrics), succeed("evaluate --model-dir out --data rows"));
}

TEST_F(ToolCalls, ScoringCanBeCancelled) {
  std::stop_source stop;
  const auto on_row = [&](const job::ScoredRow&) { stop.request_stop(); };
  EXPECT_FAILS(kCancelled, "cancelled", job::predict(scoring_of("rows"), on_row, stop.get_token()));
  EXPECT_FAILS(kCancelled, "cancelled", job::evaluate(scoring_of("rows"), stop.get_token()));
}

TEST_F(ToolCalls, InspectAndExportReturnWhatTheCommandPrints) {
  EXPECT_EQ(job::inspect(folder_ / "out"), succeed("inspect " + folder_ / "out"));
  EXPECT_FAILS(kConfiguration, "holds no model", job::inspect(folder_ / "absent"));

  const Texts paths =
      job::export_model({folder_ / "out", job::ExportFormat::kNumpy, folder_ / "p"});
  ASSERT_FALSE(paths.empty());
  for (const std::string& path : paths) EXPECT_TRUE(std::filesystem::remove(path)) << path;
  EXPECT_EQ(paths,
            lines_in(succeed("export --model-dir out --format npy --output " + folder_ / "p")));
}

TEST_F(ToolCalls, GenerateWritesTheCommandsRows) {
  const job::GenerateSummary summary = job::generate({.rows = 200, .output = folder_ / "a"});
  EXPECT_EQ(job::to_json(summary), succeed("generate --rows 200 --output b"));
  EXPECT_TRUE(read_file(folder_ / "a") == read_file(folder_ / "b"));
}

}  // namespace
}  // namespace flotilla

// Whole jobs, started by the launcher.
#include <algorithm>
#include <sstream>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/tests/support/json.h"
#include "flotilla/tests/support/process.h"

namespace flotilla {
namespace {

using LocalCluster = CommandTest;

// By comparing every pair, which shares nothing with how the command computes it.
double auc_of(const std::string& predictions, const std::string& libsvm_text) {
  Numbers positives;
  Numbers negatives;
  std::istringstream scores(predictions);
  std::istringstream rows(libsvm_text);
  for (std::string row, score; std::getline(rows, row);) {
    EXPECT_TRUE(std::getline(scores, score));
    (row.starts_with('-') ? negatives : positives).push_back(std::stod(score));
  }
  double wins = 0;
  for (const double positive : positives) {
    for (const double negative : negatives)
      wins += positive == negative ? 0.5 : (positive > negative ? 1 : 0);
  }
  return wins / static_cast<double>(positives.size() * negatives.size());
}

TEST_F(LocalCluster, LogisticRegressionReachesTheKnownAucOnAdult) {
  if (!link_real_data("adult")) GTEST_SKIP() << kNoRealData;
  succeed(
      "train --holdout 0 --data adult/a9a --eval-data adult/a9a.t --format libsvm --model lr "
      "--epochs 5 "
      "--server-num 2 --worker-num 2 --output out");
  const Json summary = Json::parse(read_file(folder_ / "out/summary.json"));
  EXPECT_EQ(summary["examples"], 5 * 32'561);
  const double auc = summary["eval"]["auc"];
  EXPECT_GE(auc, 0.900);
  EXPECT_NEAR(auc_of(succeed("predict --model-dir out/model --data adult/a9a.t"),
                     read_file(folder_ / "adult/a9a.t")),
              auc, 1e-12);
}

TEST_F(LocalCluster, ThreadsChangeOnlyTheRounding) {
  succeed("generate --rows 2000 --output rows");
  const auto loss_with = [&](const std::string& threads) -> double {
    return Json::parse(
        succeed("train --holdout 0 --data rows --eval-data rows --format criteo --model dnn "
                "--dtype float64 "
                "--optimizer momentum --batch-size 111 "
                "--server-num 2 --worker-num 2 --output out --overwrite --threads " +
                threads))["eval"]["log_loss"];
  };
  EXPECT_NEAR(loss_with("3"), loss_with("1"), 1e-10);
}

TEST_F(LocalCluster, TheModelIsTheSameBytesOnAnyNumberOfServers) {
  succeed(fmt::format("generate --rows {} --output rows", workload(3000, 1000)));
  const auto model_from = [&](const std::string& options) {
    succeed(
        "train --holdout 0 --data rows --format criteo --model dnn --hidden 251,9 --optimizer adam "
        "--epochs 2 "
        "--worker-num 3 --output out --overwrite " +
        options);
    return read_file(folder_ / "out/model/model.flotilla");
  };
  const std::string first = model_from("--server-num 1");
  for (const std::string servers : {"1 --server-threads 3", "2", "3"}) {
    EXPECT_TRUE(model_from("--server-num " + servers) == first) << servers << " servers";
  }
  EXPECT_FALSE(model_from("--seed 1") == first);
}

TEST_F(LocalCluster, TheModelDoesNotDependOnHowTheRowsWereSaved) {
  const std::string rows = libsvm_rows(20'000);
  folder_.write("clean", rows);
  std::array<std::string, 2> parts = {"\xEF\xBB\xBF# part one\r\n", ""};
  std::istringstream lines(rows);
  int number = 0;
  for (std::string line; std::getline(lines, line); ++number) {
    parts.at(number < 777 ? 0 : 1) += line + (number % 7 == 0 ? " \r\n \r\n" : "\r\n");
  }
  folder_.write("untidy/1", parts[0]);
  folder_.write("untidy/2", parts[1]);
  for (const char* name : {"clean", "untidy"}) {
    succeed(fmt::format(
        "train --holdout 0 --data {0} --format libsvm --model lr --worker-num 3 --output {0}.out",
        name));
  }
  EXPECT_TRUE(read_file(folder_ / "clean.out/model/model.flotilla") ==
              read_file(folder_ / "untidy.out/model/model.flotilla"));
}

TEST_F(LocalCluster, MoreTrainersThanRowsFinish) {
  folder_.write("rows", libsvm_rows(2));
  EXPECT_EQ(Json::parse(succeed("train --holdout 0 --data rows --format libsvm --model lr --epochs "
                                "3 --worker-num 4 --output out"))["examples"],
            6);
}

TEST_F(LocalCluster, ABadRowOnAnyTrainerIsWhatTheUserSees) {
  folder_.write("rows", libsvm_rows(999) + "1 oops\n");
  expect_failure(1, "rows, line 1000, column 'features': 'oops' is not id:value",
                 "train --holdout 0 --data rows --format libsvm --model lr --server-num 2 "
                 "--worker-num 3 --output out");
}

TEST_F(LocalCluster, PredictReadsStandardInputWithOrWithoutLabels) {
  folder_.write("rows", libsvm_rows(500));
  succeed("train --holdout 0 --data rows --format libsvm --model lr --output out");
  const Outcome piped =
      Process(folder_, {"sh", "-c", "cut -d' ' -f2- rows | \"$0\" predict --model-dir out --data -",
                        built_program()})
          .wait();
  EXPECT_EQ(std::ranges::count(piped.output, '\n'), 500);
  EXPECT_EQ(piped.output, succeed("predict --model-dir out --data rows"));
}

}  // namespace
}  // namespace flotilla

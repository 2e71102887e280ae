// Tables that manage their size, and going on from yesterday.
#include <random>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/tests/support/data.h"
#include "flotilla/tests/support/json.h"
#include "flotilla/tests/support/process.h"

namespace flotilla {
namespace {

class DailyRuns : public CommandTest {
 protected:
  // Libsvm rows with one common id and two from a long tail. Every day has the same base rate.
  void write_day(const std::string& name, int rows, uint64_t seed) const {
    std::mt19937_64 random(seed);
    std::string text;
    for (int row = 0; row < rows; ++row) {
      const uint64_t common = random() % 7 + (row % 2 == 0 ? 0 : 3);
      const uint64_t frequent = 10 + random() % 1500;
      const uint64_t rare = 2000 + random() % 5000;
      text += fmt::format("{:d} {}:1 {}:1 {}:0.5\n", row % 2 == 0, common, frequent, rare);
    }
    folder_.write(name, text);
  }

  int64_t weights_after(const std::string& words) const {
    return Json::parse(succeed("train --holdout 0 " + words))["tables"]["weights"];
  }

  std::string model_in(const std::string& output) const {
    return read_file(folder_ / (output + "/model/model.flotilla"));
  }
};

TEST_F(DailyRuns, TwoDaysEqualOneRunOverBoth) {
  write_day("day1", 1000, 1);
  write_day("day2", 3000, 2);
  for (const char* options :
       {"--model lr", "--model deepfm --optimizer adam --min-count 3 --server-num 2",
        "--model fm --optimizer ftrl --min-count 2 --admit-probability 0.5 --max-rows 1500"}) {
    SCOPED_TRACE(options);
    const std::string first = fmt::format(
        "train --holdout 0 --format libsvm --batch-size 50 --no-shuffle --overwrite {} ", options);
    succeed(first + "--data day1 day2 --output both");
    succeed(first + "--data day1 --output one");
    succeed(fmt::format(
        "train --holdout 0 --data day2 --no-shuffle --overwrite --init-from one --output two {}",
        std::string(options).ends_with("--server-num 2") ? "--server-num 3" : ""));
    const std::string expected = succeed("predict --model-dir both --data day2");
    EXPECT_TRUE(succeed("predict --model-dir two --data day2") == expected);
    EXPECT_FALSE(succeed("predict --model-dir one --data day2") == expected);
  }
}

TEST_F(DailyRuns, TheSchemaAndScalingAreYesterdays) {
  folder_.write("day1", "x,c,y\n1,a,1\n3,b,0\n");
  folder_.write("day2", "Y;C;X\n1;c;1000\n0;b;2000\n");
  succeed("train --holdout 0 --data day1 --format csv --label y --dense x --model lr --output one");
  EXPECT_EQ(weights_after("--data day2 --init-from one --output two"), 3);
  EXPECT_THAT(succeed("inspect two"), HasSubstr("number with mean 2, deviation 1"));
  expect_failure(2, "where --model is \"lr\"",
                 "train --holdout 0 --data day2 --init-from one --output x --model fm");
  expect_failure(2, "cannot be the folder of --init-from",
                 "train --holdout 0 --data day2 --init-from one --output one");
  expect_failure(2, "not the --output of a finished job",
                 "train --holdout 0 --data day2 --init-from day1 --output x");
}

TEST_F(DailyRuns, RowsUnseenForSomeRunsAreDropped) {
  for (const std::string cluster : {"", " --server-num 2 --worker-num 2"}) {
    const auto rows_after = [&](int day, const std::string& text) {
      folder_.write("rows", text);
      return weights_after(fmt::format(
          "--data rows --format libsvm --model lr --shrink-after 2 --overwrite --output {}{}{}",
          day, day == 1 ? "" : fmt::format(" --init-from {}", day - 1), cluster));
    };
    EXPECT_EQ(rows_after(1, "1 1:1 2:1 3:1\n"), 3);
    EXPECT_EQ(rows_after(2, "1 2:1 3:1\n"), 3);
    EXPECT_EQ(rows_after(3, "1 3:1\n"), 2);
    EXPECT_EQ(rows_after(4, "1 1:1\n"), 2);
  }
}

TEST_F(DailyRuns, AdmissionAndEvictionDoNotDependOnTheServers) {
  write_day("rows", 4000, 1);
  for (const int servers : {1, 3}) {
    EXPECT_THAT(weights_after(fmt::format(
                    "--data rows --format libsvm --model fm --min-count 2 --admit-probability 0.7 "
                    "--max-rows 1200 --worker-num 2 --server-num {0} --output {0}",
                    servers)),
                ::testing::AllOf(::testing::Gt(600), ::testing::Le(1200)));
  }
  EXPECT_TRUE(model_in("1") == model_in("3"));
}

TEST_F(DailyRuns, SightingsAddUpOverTrainersAndAnUnknownIdIsAZeroRow) {
  folder_.write("rows", "1 1:1 2:1\n1 1:1 3:1\n1 1:1 2:1\n1 1:1\n");
  for (const std::string mode : {"sync", "async", "half-async", "ssp"}) {
    EXPECT_EQ(weights_after("--data rows --format libsvm --model lr --min-count 4 --worker-num 2 "
                            "--output out --overwrite --mode " +
                            mode),
              1)
        << mode;
  }
  const Texts scores = lines_in(succeed("predict --model-dir out --data " +
                                        folder_.write("new", "1\n1 2:1\n1 99:1\n1 1:1\n")));
  EXPECT_THAT(scores,
              ElementsAre(scores.at(0), scores.at(0), scores.at(0), ::testing::Ne(scores.at(0))));
}

TEST_F(DailyRuns, TheCapHoldsInGeoMode) {
  write_day("rows", 4000, 1);
  EXPECT_THAT(weights_after("--data rows --format libsvm --model lr --max-rows 1200 --worker-num 2 "
                            "--mode geo --batch-size 20 --output out"),
              ::testing::AllOf(::testing::Gt(600), ::testing::Le(1200)));
}

}  // namespace
}  // namespace flotilla

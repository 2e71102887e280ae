// What a job tells its user, while it runs and afterwards.
#include "flotilla/runtime/base/fail.h"
#include "flotilla/tests/support/data.h"
#include "flotilla/tests/support/json.h"
#include "flotilla/tests/support/process.h"

namespace flotilla {
namespace {

using ::testing::ContainsRegex;
using ::testing::Not;

class Watching : public CommandTest {
 protected:
  Watching() { folder_.write("rows", libsvm_rows(2000)); }

  const std::string train_ =
      "train --holdout 0 --data rows --format libsvm --model lr --output out --overwrite ";
};

TEST_F(Watching, OptionsThatWillNotDoWhatWasMeantGetAWarning) {
  EXPECT_THAT(run(train_ + "--max-rows 5").errors, Not(HasSubstr("warning")));
  for (const std::string option :
       {"--staleness", "--geo-steps", "--merge-steps", "--hidden", "--embedding-dim"})
    EXPECT_THAT(run(train_ + option + " 5").errors, ContainsRegex("warning.*" + option));
}

TEST_F(Watching, AProfileShowsEachPartOfAStepAndOnlyAReadAndAPush) {
  const Outcome outcome =
      run(train_ + "--server-num 1 --worker-num 2 --batch-size 10 --slices off --profile");
  ASSERT_EQ(outcome.code, 0) << outcome.errors;
  for (const char* line : {"trainer-0: 100 steps", R"( 2\.[0-4]  \(waiting for servers)",
                           R"( 1\.0  \(reading and parsing)", R"( 1\.0  scatter_rows)"})
    EXPECT_THAT(outcome.errors, ContainsRegex(line));
  for (const auto& [process, op] :
       {std::pair("trainer-1", "send"), {"server-0", "learning_rate"}}) {
    const Json trace =
        Json::parse(read_file(folder_ / fmt::format("out/profile/{}.json", process)));
    int spans = 0;
    for (const Json& event : trace.at("traceEvents"))
      spans += event.at("name") == op && event.at("ph") == "X" && event.at("dur") >= 0 ? 1 : 0;
    EXPECT_EQ(spans, 100) << process;
  }
}

TEST_F(Watching, ScoringNamesTheColumnsWhoseValuesAreAllUnknown) {
  std::string text = "user,site,label\n";
  for (int row = 0; row < 30; ++row) text += fmt::format("u{},s{},{}\n", row % 5, row % 3, row % 2);
  folder_.write("known", text);
  folder_.write("other", replaced(text, "\nu", "\nv"));
  succeed("train --holdout 0 --data known --format csv --model lr --output out");
  EXPECT_THAT(run("predict --model-dir out --data known").errors, Not(HasSubstr("knows none")));
  EXPECT_THAT(run("predict --model-dir out --data other").errors,
              ContainsRegex("knows none.*: 'user'\n"));
}

TEST_F(Watching, OnlyATerminalGetsTheLiveLine) {
  const std::string words = train_ + "--worker-num 2";
  const Outcome live =
      Process(folder_, {"script", "-qec", built_program() + " " + words, "/dev/null"},
              {{"TERM", "xterm"}})
          .wait();
  EXPECT_EQ(live.code, 0);
  EXPECT_THAT(live.output,
              ContainsRegex(
                  "[0-9]+% done, epoch 1/1, [0-9,]+ examples/s, loss 0.[0-9]+, [0-9]+ s left\x1b"));
  EXPECT_THAT(read_file(folder_ / "out/log/workerlog.0"), Not(ContainsRegex("[\r\x1b]")));
  EXPECT_THAT(run(words).errors, ::testing::AllOf(HasSubstr("trained on 2,000 examples"),
                                                  Not(ContainsRegex("[\r\x1b]"))));
}

TEST_F(Watching, VeryShortEpochsShareTheHistorysPoints) {
  folder_.write("rows", libsvm_rows(100));
  succeed(train_ + "--epochs 1000");
  std::map<std::string, std::vector<double>> losses;
  for (const std::string& line : lines_in(read_file(folder_ / "out/metrics.jsonl"))) {
    const Json record = Json::parse(line);
    losses[record["kind"]].push_back(record["loss"]);
  }
  ASSERT_GE(losses["progress"].size(), 100);
  EXPECT_LE(losses["progress"].size(), 250);
  EXPECT_NEAR(losses["progress"].back(), losses["epoch"].back(), 0.001);
}

TEST_F(Watching, TheHistoryHasEachEpochWithEveryTrainerAndTable) {
  const Json summary = Json::parse(succeed(
      train_ + "--eval-data rows --epochs 3 --batch-size 50 --server-num 2 --worker-num 2"));
  std::map<std::string, std::vector<Json>> records;
  for (const std::string& line : lines_in(read_file(folder_ / "out/metrics.jsonl"))) {
    const Json record = Json::parse(line);
    records[record["kind"]].push_back(record);
  }
  ASSERT_EQ(records["epoch"].size(), 3);
  const Json& last = records["epoch"].back();
  EXPECT_EQ(last["examples"], 6000);
  EXPECT_EQ(last["eval"], summary["eval"]);
  EXPECT_EQ(last["tables"]["weights"], 60);
  EXPECT_EQ(last["trainers"][1]["rows"], 1000);
  EXPECT_GT(records["progress"].size(), 30);
  EXPECT_LT(last["loss"], records["epoch"].front()["loss"]);
}

TEST_F(Watching, NamesInTheReportStayText) {
  folder_.write("<img>&.csv", "<script>alert(1)</script>,y\na,<b>\nb,0\n");
  succeed(
      "train --holdout 0 --data <img>&.csv --eval-data <img>&.csv --format csv --label y "
      "--positive <b> "
      "--model fm --output out");
  const std::string page = read_file(folder_ / "out/report.html");
  for (const char* text : {"&lt;script&gt;alert(1)", "&lt;img&gt;&amp;.csv", "&lt;b&gt;", "<svg"})
    EXPECT_THAT(page, HasSubstr(text));
  EXPECT_THAT(page, Not(ContainsRegex("<script|<img|src=|href=|[ ,\">]-?nan")));
}

TEST_F(Watching, AWorseEpochIsNamedAndTheBestCanBeKept) {
  folder_.write("rows", "1 1:1\n-1\n");
  folder_.write("opposite", "-1 1:1\n1\n");
  const std::string words = train_ + "--loss squared --worker-num 2 --eval-data opposite ";
  succeed(words);
  const std::string first = read_file(folder_ / "out/model/model.flotilla");
  EXPECT_THAT(run(words + "--epochs 3").errors,
              HasSubstr("leave out --holdout 0, or pass --keep-best"));
  EXPECT_FALSE(read_file(folder_ / "out/model/model.flotilla") == first);
  EXPECT_EQ(Json::parse(succeed(words + "--epochs 3 --keep-best"))["model_epoch"], 1);
  EXPECT_TRUE(read_file(folder_ / "out/model/model.flotilla") == first);
}

TEST_F(Watching, OddColumnsAndTheLabelsCountsAreLogged) {
  std::string text = "price,serial,colour,label\n";
  for (int row = 0; row < 100; ++row)
    text += fmt::format("{}.5,s{},c{},{}\n", row % 20, row, row % 3, row < 10 ? "sold" : "left");
  folder_.write("table", text);
  const std::string log = run("train --holdout 0 --data table --format csv --positive sold --model "
                              "lr --worker-num 2 --output out")
                              .errors;
  EXPECT_THAT(log, HasSubstr("name them in --dense: 'price'\n"));
  EXPECT_THAT(log, HasSubstr("see --ignore: 'serial'\n"));
  EXPECT_THAT(log, HasSubstr("90 of 'left' (negative), 10 of 'sold' (positive)"));
}

TEST_F(Watching, BadRowsAreCountedOverAllTrainers) {
  folder_.write("rows", "oops\n" + libsvm_rows(100) + "1 x:1\n");
  const std::string words = train_ + "--worker-num 2 --epochs 2 --max-bad-rows ";
  const Json summary = Json::parse(succeed(words + "2"));
  EXPECT_EQ(summary["bad_rows"], 2);
  EXPECT_EQ(summary["examples"], 200);
  expect_failure(1, "2 of the 102 rows under --data are bad", words + "1");
}

TEST_F(Watching, InspectShowsTheProgramTablesAndSizes) {
  succeed(train_);
  const std::string text = succeed("inspect out");
  for (const char* words : {"60 rows of 1 float32, with moment", "float32[1], 4 B",
                            "ids with values", "sequence_pool(X="})
    EXPECT_THAT(text, HasSubstr(words));
  expect_failure(2, "holds no model", "inspect absent");
  expect_failure(2, "'rows' does not say its format", "inspect rows");
}

}  // namespace
}  // namespace flotilla

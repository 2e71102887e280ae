// Scoring rows with the command and with a Predictor.
#include <future>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/tests/support/data.h"
#include "flotilla/tests/support/json.h"
#include "flotilla/tests/support/process.h"

namespace flotilla {
namespace {

using ::testing::MatchesRegex;

class Predict : public CommandTest {
 protected:
  Predict() {
    std::string text = "weight,sound,animal\n";
    for (int row = 0; row < 300; ++row) text += "4,miaow,cat\n30,woof,dog\n600,moo,cow\n";
    folder_.write("animals", text);
  }

  void train(const std::string& options) const {
    succeed(
        "train --holdout 0 --data animals --format csv --model lr --batch-size 10 --output out " +
        options);
  }
};

TEST_F(Predict, SoftmaxPrintsTheClassAndThenEveryProbability) {
  train("--label animal --dense weight --loss softmax");
  folder_.write("new", "Sound,id,Weight\nmoo,\"a\tb\",550\nwoof,c,heavy\nwoof,d,\n");
  expect_failure(1, "new, line 3, column 'weight': 'heavy' is not",
                 "predict --model-dir out --data new");
  EXPECT_THAT(lines_in(succeed("predict --model-dir out --data new --keep id,s* --max-bad-rows 1")),
              ElementsAre(MatchesRegex("a\\\\tb\tmoo\tcow\t0.0[0-9]+\t0.9[0-9]+\t0.0[0-9]+"),
                          "c\twoof\tnan\tnan\tnan\tnan", ::testing::StartsWith("d\twoof\tdog\t")));
  expect_failure(1, "there is no column 'name'", "predict --model-dir out --data new --keep name");

  const Prediction prediction =
      Predictor(folder_ / "out", {{"sound", "weight"}}).predict_row("miaow,3");
  EXPECT_EQ(prediction.label, "cat");
  EXPECT_EQ(prediction.value, prediction.probabilities.at(0));
}

TEST_F(Predict, AModelWithASchemaOfVersion0KnowsEverySpellingOfItsBooleans) {
  folder_.write("flags.csv", "label,member\n1,true\n0,false\n0,\n");
  succeed("train --holdout 0 --data flags.csv --model lr --output out");
  InferenceModel model = load_inference_model(folder_ / "out/model");
  model.metadata[kSchemaKey] = replaced(model.metadata[kSchemaKey], ",\"version\":1", "");
  save_inference_model(folder_ / "early", {model.program.global_block().var("ids.member")},
                       model.targets, {.scope = model.scope, .metadata = model.metadata});
  const Predictor early(folder_ / "early");
  const Predictor current(folder_ / "out");
  EXPECT_EQ(early.predict_row("True").value, current.predict_row("true").value);
  EXPECT_EQ(early.predict_row("FALSE").value, current.predict_row("false").value);
  EXPECT_NE(early.predict_row("True").value, early.predict_row("maybe").value);
}

TEST_F(Predict, ANumberComesBackInItsOwnUnits) {
  train("--label weight --loss squared --epochs 5");
  folder_.write("new", "weight,sound,animal\n603,moo,cow\n26,woof,dog\n");
  EXPECT_NEAR(std::stod(succeed("predict --model-dir out --data new")), 600, 0.1);
  const Json metrics = Json::parse(succeed("evaluate --model-dir out --data new"));
  EXPECT_NEAR(metrics["rmse"].get<double>(), 3.536, 0.1);
  EXPECT_NEAR(metrics["mae"].get<double>(), 3.5, 0.1);
}

TEST_F(Predict, APredictorGivesTheCommandsBitsOnAnyThreadAndInAnyGrouping) {
  succeed("generate --rows 500 --output rows");
  succeed(
      "train --holdout 0 --data rows --format criteo --model deepfm --hidden 77,33 --batch-size 20 "
      "--output "
      "out");
  const Texts rows = lines_in(read_file(folder_ / "rows"));
  const Texts expected = lines_in(succeed("predict --model-dir out --data rows"));
  const Predictor predictor(folder_ / "out");
  std::vector<std::future<Texts>> threads;
  for (const size_t group : {1, 7, 33, 500}) {
    threads.push_back(std::async(std::launch::async, [&, group] {
      Texts scores;
      for (size_t first = 0; first < rows.size(); first += group) {
        for (const Prediction& prediction : predictor.predict(
                 {rows.begin() + first, rows.begin() + std::min(first + group, rows.size())}))
          scores.push_back(fmt::format("{}", static_cast<float>(prediction.value)));
      }
      return scores;
    }));
  }
  for (std::future<Texts>& thread : threads) EXPECT_EQ(thread.get(), expected);
  EXPECT_EQ(predictor.predict_row(rows[0].substr(2) + "\r\n").value, std::stof(expected[0]));
  EXPECT_FAILS(kBadData, "line 2: there should be 40 cells", predictor.predict({rows[0], "oops"}));
}

}  // namespace
}  // namespace flotilla

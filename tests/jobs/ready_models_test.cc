// What the ready-made models reach on their default settings, with 2 servers and 2 trainers.
#include <algorithm>
#include <cmath>
#include <random>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/tests/support/json.h"
#include "flotilla/tests/support/process.h"
#include "flotilla/trainer/models/ready_model.h"

namespace flotilla {
namespace {

class ReadyModels : public CommandTest {
 protected:
  double held_out(const std::string& metric, const std::string& model,
                  const std::string& options) const {
    return Json::parse(succeed(fmt::format(
        "train --holdout 0 --server-num 2 --worker-num 2 --model {0} --output {0} --overwrite {1}",
        model, options)))["eval"][metric];
  }
};

// Stars that follow a bias and two tastes of each user and item.
std::string ratings(int rows, uint64_t seed) {
  constexpr size_t kUsers = 200;
  constexpr size_t kItems = 300;
  const Numbers traits = random_numbers(3 * (kUsers + kItems), 0);
  std::mt19937_64 random(seed);
  std::string text = "userId,movieId,rating\n";
  for (const double noise : random_numbers(rows, seed)) {
    const size_t user = random() % kUsers;
    const size_t item = random() % kItems;
    const double* u = &traits[3 * user];
    const double* i = &traits[3 * (kUsers + item)];
    const double stars = 3.5 + (u[0] + i[0]) / 2 + u[1] * i[1] + u[2] * i[2] + noise;
    text += fmt::format("{},{},{}\n", user, item, std::clamp(std::round(stars), 1.0, 5.0));
  }
  return text;
}

TEST_F(ReadyModels, DeepFmLearnsAdultFromItsCsvFiles) {
  if (!link_real_data("adult")) GTEST_SKIP() << kNoRealData;
  EXPECT_GE(
      held_out(
          "auc", "deepfm",
          "--data adult/adult-train.csv --eval-data adult/adult-test.csv --format csv --epochs 3 "
          "--columns "
          "age,workclass,fnlwgt,education,education_num,marital,occupation,relationship,race,sex,"
          "capital_gain,capital_loss,hours,country,income --label income --positive >50K,>50K. "
          "--dense age,fnlwgt,education_num,capital_*,hours"),
      0.908);
}

TEST_F(ReadyModels, TheDeepModelReadsDigits) {
  if (!link_real_data("optdigits")) GTEST_SKIP() << kNoRealData;
  EXPECT_GE(
      held_out("accuracy", "dnn",
               "--data optdigits/optdigits.tra --eval-data optdigits/optdigits.tes --format csv "
               "--no-header --label c64 --dense c* --loss softmax --epochs 30"),
      0.95);
}

TEST_F(ReadyModels, PaddlesOwnMultiSlotSampleTrains) {
  if (!link_real_data("paddle")) GTEST_SKIP() << kNoRealData;
  succeed(
      "train --holdout 0 --data paddle/multislot.txt --format multislot --slots "
      "paddle/data_feed.prototxt "
      "--model deepfm --epochs 8 --batch-size 3 --learning-rate 0.01 --output out");
  const Json metrics = Json::parse(succeed("evaluate --model-dir out --data paddle/multislot.txt"));
  EXPECT_EQ(metrics["rows"], 30);
  EXPECT_LT(metrics["log_loss"], 0.05);
}

TEST_F(ReadyModels, AllBeatTheLinearModelOnClicks) {
  if (kIsSanitized) GTEST_SKIP() << "five models take too long under the sanitizers";
  succeed("generate --rows 200000 --output train");
  const double best =
      Json::parse(succeed("generate --rows 30000 --output test --seed 1"))["best_auc"];
  const std::string options = "--data train --eval-data test --format criteo";
  const double linear = held_out("auc", "lr", options);
  EXPECT_GT(linear, 0.7);
  for (const std::string model : {"fm", "dnn", "wide-deep", "deepfm"}) {
    const double auc = held_out("auc", model, options);
    EXPECT_GT(auc, linear + 0.015) << model;
    EXPECT_LT(auc, best);
    EXPECT_NEAR(
        Json::parse(succeed("evaluate --data test --model-dir " + model))["auc"].get<double>(), auc,
        1e-6);
  }
}

TEST_F(ReadyModels, DeepFmDoesNotOverfitAFewLongTailedRows) {
  if (kIsSanitized) GTEST_SKIP() << "other tests run these models under the sanitizers";
  succeed("generate --rows 16000 --output train");
  succeed("generate --rows 16000 --output test --seed 1");
  const std::string options = "--data train --eval-data test --format criteo --epochs 3";
  EXPECT_GE(held_out("auc", "deepfm", options), held_out("auc", "lr", options) - 0.015);
}

TEST_F(ReadyModels, FactorsBeatBiasesOnRatings) {
  folder_.write("train", ratings(30'000, 1));
  folder_.write("test", ratings(5000, 2));
  const std::string options =
      "--data train --eval-data test --format csv --label rating --loss squared --epochs 3";
  const double linear = held_out("rmse", "lr", options);
  EXPECT_LT(linear, 0.82);
  EXPECT_LT(held_out("rmse", "fm", options), linear - 0.05);
}

TEST_F(ReadyModels, EachLearnsWithEachLossFromNumbersAloneOrCategoriesAlone) {
  std::string text = "x,c,label\n";
  for (int row = 0; row < 400; ++row) text += row % 2 == 0 ? "-1,a,0\n" : "2,b,1\n";
  folder_.write("rows", text);
  for (const std::string& model : model_names()) {
    for (const std::string loss : {"logistic", "squared", "softmax"}) {
      for (const char* columns : {"--ignore x", "--dense x --ignore c"}) {
        const std::string words = fmt::format(
            "train --holdout 0 --data rows --eval-data rows --format csv --batch-size 4 --hidden "
            "16 --epochs 3 "
            "--output "
            "out --overwrite --model {} --loss {} {}",
            model, loss, columns);
        EXPECT_LT(Json::parse(succeed(words))["eval"][loss == "squared" ? "rmse" : "log_loss"], 0.4)
            << words;
      }
    }
  }
}

}  // namespace
}  // namespace flotilla

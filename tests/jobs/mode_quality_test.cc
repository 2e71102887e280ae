// What each update mode reaches on 2 servers and 3 trainers.
#include "flotilla/pserver/policy/policies.h"
#include "flotilla/tests/support/json.h"
#include "flotilla/tests/support/process.h"

namespace flotilla {
namespace {

class ModeQuality : public CommandTest {
 protected:
  double auc_of(const std::string& mode, const std::string& options, int examples) const {
    const Json summary = Json::parse(succeed(
        fmt::format("train --holdout 0 --server-num 2 --worker-num 3 --mode {0} --output {0} {1}",
                    mode, options)));
    EXPECT_EQ(summary["examples"], examples) << mode;
    return summary["eval"]["auc"];
  }
};

TEST_F(ModeQuality, EveryModeLearnsAdult) {
  if (kIsSanitized) GTEST_SKIP() << "other tests run every mode under the sanitizers";
  if (!link_real_data("adult")) GTEST_SKIP() << kNoRealData;
  for (const std::string& mode : mode_names()) {
    EXPECT_GE(
        auc_of(mode,
               "--data adult/a9a --eval-data adult/a9a.t --format libsvm --model lr --epochs 5",
               5 * 32'561),
        0.898)
        << mode;
  }
}

TEST_F(ModeQuality, TheDeepModelLosesLittleToSync) {
  if (kIsSanitized) GTEST_SKIP() << "five deep models take too long under the sanitizers";
  succeed("generate --rows 300000 --output train");
  succeed("generate --rows 50000 --output test --seed 1");
  const std::string options = "--data train --eval-data test --format criteo --model dnn";
  const double sync = auc_of("sync", options, 300'000);
  for (const char* mode : {"async", "half-async", "ssp", "geo"})
    EXPECT_GE(auc_of(mode, options, 300'000), sync - 0.005) << mode;
}

}  // namespace
}  // namespace flotilla

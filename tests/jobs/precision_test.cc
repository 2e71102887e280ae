#include "flotilla/runtime/cpu/cpu_device.h"
#include "flotilla/tests/support/json.h"
#include "flotilla/tests/support/process.h"

namespace flotilla {
namespace {

using Bfloat16Job = CommandTest;

TEST_F(Bfloat16Job, LearnsAsWellAndGivesTheSameBitsOnAnyServers) {
  const std::string train =
      "train --holdout 0 --data rows --eval-data rows --format criteo --model dnn --worker-num 2 ";
  expect_failure(2, "only for --dtype float32",
                 train + "--output out --precision bf16 --dtype float64");
  if (!CpuDevice::multiplies_bfloat16()) GTEST_SKIP() << "the processor has no bfloat16";
  succeed("generate --rows 8000 --output rows");
  const auto metrics = [&](const std::string& options) {
    return Json::parse(succeed(train + "--output out --overwrite " + options)).at("eval");
  };
  const Json full = metrics("--server-num 1");
  const Json rounded = metrics("--server-num 1 --precision bf16");
  EXPECT_NE(rounded, full);
  EXPECT_NEAR(rounded.at("auc").get<double>(), full.at("auc").get<double>(), 0.001);
  EXPECT_EQ(metrics("--server-num 2 --precision bf16"), rounded);
}

}  // namespace
}  // namespace flotilla

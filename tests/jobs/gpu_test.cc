// `flotilla train --device cuda`, with a GPU and without.
#include "flotilla/tests/support/json.h"
#include "flotilla/tests/support/on_each_device.h"
#include "flotilla/tests/support/process.h"

namespace flotilla {
namespace {

class CudaJob : public CommandTest {
 protected:
  void SetUp() override { skip_without_gpu(); }

  Json train(const std::string& options) const {
    return Json::parse(
        succeed("train --holdout 0 --data rows --eval-data test --format criteo --model deepfm " +
                options));
  }

  // On fewer rows, rounding alone moves the AUC by nearly 0.001.
  void generate() const {
    succeed("generate --rows 240000 --output rows");
    succeed("generate --rows 40000 --seed 1 --output test");
  }

  static double auc_of(const Json& summary) { return summary.at("eval").at("auc"); }
};

TEST_F(CudaJob, OnTwoServersLearnsAsTheCpuDoesAndGivesTheSameBitsOnOne) {
  generate();
  const std::string on_gpus =
      cuda_device_count() == 1 ? " --device cuda --gpus 0" : " --device cuda";
  const double expected = auc_of(train("--server-num 2 --worker-num 2 --output cpu"));
  const double auc = auc_of(train("--server-num 2 --worker-num 2 --output two" + on_gpus));
  fmt::print("AUC {:.5f} on the GPU, and {:.5f} on the CPU\n", auc, expected);
  EXPECT_NEAR(auc, expected, 0.001);
  EXPECT_THAT(read_file(folder_ / "two/log/workerlog.1"), HasSubstr("computing on GPU"));
  train("--server-num 1 --worker-num 2 --output one" + on_gpus);
  EXPECT_TRUE(read_file(folder_ / "one/model/model.flotilla") ==
              read_file(folder_ / "two/model/model.flotilla"));
}

TEST_F(CudaJob, AloneTakesOverFromTheCpuAndHandsBack) {
  generate();
  const double expected = auc_of(train("--output cpu --epochs 3"));
  train("--output out --epochs 1");
  train("--output out --epochs 2 --device cuda");
  const Json summary = train("--output out --epochs 3");
  EXPECT_EQ(summary.at("examples"), 3 * 240000);
  EXPECT_NEAR(auc_of(summary), expected, 0.001);
}

class WithoutGpu : public CommandTest {
 protected:
  WithoutGpu() { folder_.write("rows", libsvm_rows(50)); }

  static std::string job(const std::string& options) {
    return "train --holdout 0 --data rows --format libsvm --model dnn --output out " + options;
  }

  static std::string launched(const std::string& options) {
    return fmt::format("launch --log-dir out/log -- {} {}", built_program(), job(options));
  }
};

TEST_F(WithoutGpu, AskingForOneIsAPlainErrorThatLeavesTheOutputAlone) {
  succeed(job(""));
  const std::string model = read_file(folder_ / "out/model/model.flotilla");
  const Environment hidden = {{"CUDA_VISIBLE_DEVICES", "-1"}};
  for (const std::string cluster : {"", " --worker-num 2"})
    expect_failure(2, "cannot use GPU 0: ", job("--device cuda --overwrite" + cluster), hidden);
  EXPECT_THAT(succeed("inspect out"), HasSubstr("a checkpoint of step"));
  EXPECT_TRUE(read_file(folder_ / "out/model/model.flotilla") == model);
  expect_failure(2, "cannot use GPU 3: ", job("--device cuda --gpus 3"), hidden);
  expect_failure(2, "cannot use GPU 3: ", launched("--device cuda --gpus 3"), hidden);
  expect_failure(2, "only a launcher can deal out", launched("--device cuda --gpus 2,3"), hidden);
  expect_failure(2, "only a launcher can deal out", job("--device cuda --gpus 2,3"), hidden);
}

TEST_F(WithoutGpu, OptionsThatContradictTheDeviceAreRefused) {
  expect_failure(2, "tf32 is only for --device cuda", job("--precision tf32"));
  expect_failure(2, "--threads is only for --device cpu", job("--device cuda --threads 2"));
  expect_failure(2, "--gpus needs --device cuda", job("--gpus 0"));
  expect_failure(2, "must list GPUs by number", job("--device cuda --gpus gpu0"));
  expect_failure(2, "FLAGS_selected_gpus is '0;1'", job("--device cuda"),
                 {{"FLAGS_selected_gpus", "0;1"}});
  EXPECT_EQ(run(job("--server-num 1"), {{"FLAGS_selected_gpus", "0;1"}}).code, 0);
}

// The loader logs each library that is looked for.
TEST_F(WithoutGpu, ServersAndCpuJobsNeverLookForTheDriver) {
  const auto looks = [&](const std::string& log) {
    const std::string text = read_file(folder_ / ("out/log/" + log));
    EXPECT_THAT(text, HasSubstr("find library=libc.so")) << log;
    return text.find("libcuda.so") != std::string::npos ||
           text.find("libcublas") != std::string::npos;
  };
  const Environment traced = {{"LD_DEBUG", "libs"}, {"CUDA_VISIBLE_DEVICES", "-1"}};
  EXPECT_EQ(run(job("--server-num 1"), traced).code, 0);
  EXPECT_FALSE(looks("serverlog.0"));
  EXPECT_FALSE(looks("workerlog.0"));
  EXPECT_EQ(run(launched("--epochs 2 --device cuda"), traced).code, 2);
  EXPECT_FALSE(looks("serverlog.0"));
  EXPECT_EQ(looks("workerlog.0"), kHasCuda);
}

}  // namespace
}  // namespace flotilla

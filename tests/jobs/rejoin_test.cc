// Outside sync mode, a lost process comes back alone, and no update is lost or applied twice.
#include <algorithm>
#include <csignal>

#include "flotilla/pserver/snapshot/record_file.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/tests/support/by_hand.h"
#include "flotilla/tests/support/data.h"
#include "flotilla/tests/support/json.h"

namespace flotilla {
namespace {

constexpr int64_t kRows = workload(12'000, 3600);

class Rejoin : public ByHand, public ::testing::WithParamInterface<const char*> {
 protected:
  Rejoin() {
    std::string text;
    for (int64_t id = 0; id < kRows; ++id) text += fmt::format("{} {}:1\n", id % 2, id);
    folder_.write("numbered", text);
  }

  // Each row has an id of its own, and the servers count how often the first epoch has trained it.
  // Adagrad's n-th step on like gradients is the rate over the root of n, so the weight tells that
  // for all epochs.
  void expect_every_row_trained_once_an_epoch(bool was_restarted = true) const {
    std::map<int64_t, int64_t> rows_by_sightings;
    const bool is_geo = Json::parse(read_file(folder_ / "out/job.json"))["mode"] == "geo";
    const double first_step = is_geo ? kRate / 2 : kRate;
    int64_t rows_with_two_steps = 0;
    RecordReader reader(folder_ / "out/state/persistables.flotilla");
    for (Record record = reader.next(); !record.head.has_end(); record = reader.next()) {
      if (!record.head.has_rows()) continue;
      const std::vector<int64_t> usage = record.tensors.at(2).to_vector<int64_t>();
      for (size_t at = 1; at < usage.size(); at += 3) ++rows_by_sightings[usage[at]];
      const Tensor& rows = record.tensors.at(1);
      const std::vector<float> values = rows.to_vector<float>();
      for (size_t at = 0; at < values.size(); at += rows.shape()[1]) {
        const double steps = std::abs(values[at]) / first_step;
        if (steps > 1.05 && steps < 2.05) ++rows_with_two_steps;
      }
    }
    EXPECT_THAT(rows_by_sightings, ElementsAre(std::pair<const int64_t, int64_t>(1, kRows)));
    EXPECT_EQ(rows_with_two_steps, kRows);
    const Json summary = Json::parse(read_file(folder_ / "out/summary.json"));
    EXPECT_EQ(summary["examples"], 2 * kRows);
    EXPECT_EQ(summary["restarts"] != 0, was_restarted);
  }

  static Arguments cluster_command(const std::string& options) {
    return flotilla_command(
        fmt::format("train --holdout 0 --format libsvm --model lr --output out --log-level debug "
                    "--server-num 2 --worker-num 2 {} --mode {}",
                    options, GetParam()));
  }

  size_t progress() const { return read_file(folder_ / "out/metrics.jsonl").size(); }

  static constexpr double kRate = 0.0001;
  const std::string sliced_job_ = fmt::format(
      "--data numbered --eval-data rows --epochs 2 --batch-size 2 --learning-rate {} ", kRate);
  const std::string job_ = sliced_job_ + "--slices off ";
};

TEST_P(Rejoin, SlicesAndReplicasCarryOnWithEveryUpdate) {
  Process launcher(folder_, cluster_command(sliced_job_ + "--replicas 2"));
  for (const char* partition : {"0", "1"})
    launcher.wait_for_log(fmt::format("has a copy of partition {}", partition));
  for (const char* victim : {"server 0", "trainer 1", "trainer 0"}) {
    const pid_t process = member_id(launcher, victim);
    const size_t before = progress();
    wait_until("a step", [&] { return progress() > before; });
    kill(process, SIGKILL);
    launcher.wait_for_log(
        fmt::format("{} was ended by a signal (Killed), and is replaced", victim));
  }
  const Outcome outcome = launcher.wait();
  ASSERT_EQ(outcome.code, 0) << outcome.errors;
  expect_every_row_trained_once_an_epoch(/*was_restarted=*/false);
}

TEST_P(Rejoin, TheLauncherReplacesAKilledTrainerThatHasNoSlices) {
  Process launcher(folder_, cluster_command(job_));
  const pid_t server = member_id(launcher, "server 0");
  const pid_t second = member_id(launcher, "trainer 1");
  const pid_t first = member_id(launcher, "trainer 0");
  wait_until("a step", [&] { return progress() != 0; });
  kill(second, SIGKILL);
  launcher.wait_for_log("saved step");
  const size_t first_epoch = progress();
  wait_until("a step of the second epoch", [&] { return progress() > first_epoch; });
  kill(first, SIGKILL);
  const Outcome outcome = launcher.wait();
  ASSERT_EQ(outcome.code, 0) << outcome.errors;
  EXPECT_THAT(outcome.errors,
              HasSubstr("trainer 1 was ended by a signal (Killed), and is replaced"));
  EXPECT_THAT(outcome.errors,
              HasSubstr("trainer 0 was ended by a signal (Killed), and is replaced"));
  EXPECT_EQ(member_id(launcher, "server 0"), server);
  expect_every_row_trained_once_an_epoch();
}

INSTANTIATE_TEST_SUITE_P(Modes, Rejoin,
                         ::testing::Values("async", "async --merge-steps 7", "ssp",
                                           "geo --geo-steps 3"));

TEST_F(Rejoin, TheOthersKeepTrainingMeanwhile) {
  const std::string options = job_ + "--mode async --checkpoint-every 300";
  start_all(options);
  processes_.at("t1").wait_for_log("saved step");
  processes_.at("t0").signal(SIGSTOP);  // So that it cannot finish its rows too soon.
  crash("t1");
  processes_.at("s0").wait_for_log("and the job goes on without it");
  const size_t before = progress();
  processes_.at("t0").signal(SIGCONT);
  wait_until("trainer 0's progress", [&] { return progress() > before + 500; });
  start("t1-wrong", options + " --no-shuffle");
  expect_exit("t1-wrong", 2, "cannot rejoin the running job with other data or options");
  start("t1", options).wait_for_log("rejoining the job after step");
  expect_exits(0);
  expect_every_row_trained_once_an_epoch();
}

TEST_F(Rejoin, ATrainerThatGotItsRowsFromAnotherRunsThePipeCommandItself) {
  std::filesystem::permissions(folder_.write("pipe", "echo run >>runs; cat"),
                               std::filesystem::perms::owner_all);
  const std::string options = job_ + "--mode async --checkpoint-every 300 --pipe-command ./pipe";
  start_all(options);
  processes_.at("t1").wait_for_log("saved step");
  crash("t1");
  const std::string runs = read_file(folder_ / "runs");
  start("t1", options).wait_for_log("rejoining the job after step");
  expect_exits(0);
  expect_every_row_trained_once_an_epoch();
  EXPECT_EQ(runs, "run\nrun\n");
  EXPECT_EQ(read_file(folder_ / "runs"), runs + runs);
}

TEST_F(Rejoin, ATrainerWhosePipeCommandNowPrintsOtherRowsIsRefused) {
  std::filesystem::permissions(folder_.write("varying", "echo \"1 $$:1\"; cat"),
                               std::filesystem::perms::owner_all);
  const std::string options = endless("--mode async --slices off --pipe-command ./varying");
  start_all(options);
  processes_.at("t1").wait_for_log("epoch 1 of");
  crash("t1");
  start("t1", options);
  expect_exit("t1", 1, "its pipe command gives other rows each time");
  expect_exits(75, "its pipe command gives other rows each time");
}

TEST_F(Rejoin, PreemptionDoesNotWaitForALostTrainer) {
  const std::string options = job_ + "--mode async --checkpoint-every 300";
  start_all(options);
  processes_.at("t1").wait_for_log("saved step");
  processes_.at("t0").signal(SIGSTOP);
  crash("t1");
  processes_.at("s0").wait_for_log("and the job goes on without it");
  processes_.at("t0").signal(SIGTERM);
  processes_.at("t0").signal(SIGCONT);
  expect_exits(75, "the job was pre-empted, and saved step");
  start_all(options);
  expect_exits(0);
  EXPECT_EQ(Json::parse(read_file(folder_ / "out/summary.json"))["tables"]["weights"], kRows);
}

TEST_F(Rejoin, AnEpochThatIsJudgedAgainDoesNotReplaceTheBestModel) {
  // The more it learns, the worse it does on these.
  folder_.write(
      "opposite",
      replaced(replaced(replaced(libsvm_rows(300), "+1 ", "x "), "-1 ", "+1 "), "x ", "-1 "));
  folder_.write("many", libsvm_rows(workload(20'000, 6000)));
  const std::string options =
      "--data many --eval-data opposite --keep-best --loss squared --optimizer sgd "
      "--learning-rate 0.0001 --epochs 2 --batch-size 2 --mode async --slices off";
  start_all(options);
  wait_until("the second epoch", [&] {
    return read_file(folder_ / "out/metrics.jsonl").find("\"epoch\":2") != std::string::npos;
  });
  crash("t0");
  start_all(options);
  expect_exits(0);
  const Json summary = Json::parse(read_file(folder_ / "out/summary.json"));
  EXPECT_EQ(summary["model_epoch"], 1);
  EXPECT_NEAR(Json::parse(succeed("evaluate --model-dir out --data opposite"))["rmse"],
              summary["eval"]["rmse"], 1e-6);
}

TEST_F(Rejoin, ASilentTrainerMakesWayAndIsThenRefused) {
  const std::string options = job_ + "--mode async --checkpoint-every 300";
  start_all(options);
  processes_.at("t1").wait_for_log("saved step");
  processes_.at("t1").signal(SIGSTOP);
  start("t1-again", options + " --overwrite").wait_for_log("rejoining the job after step");
  processes_.at("t1").signal(SIGCONT);
  EXPECT_NE(processes_.extract("t1").mapped().wait().code, 0);
  expect_exits(0);
  expect_every_row_trained_once_an_epoch();
}

TEST_F(Rejoin, ALostServerTakesTheWholeJobBackToItsCheckpoint) {
  const std::string options = job_ + "--mode async --merge-steps 7 --checkpoint-every 300";
  start_all(options);
  processes_.at("s0").wait_for_log("saved step");
  crash("s1");
  expect_exits(75, "server 1 at");
  start_all(options);
  processes_.at("t0").wait_for_log("resuming from");
  expect_exits(0);
  expect_every_row_trained_once_an_epoch();
}

}  // namespace
}  // namespace flotilla

// A job keeps going through whatever is no fault of its own, and keeps other jobs' processes out.
#include <csignal>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/tests/support/by_hand.h"
#include "flotilla/tests/support/json.h"

namespace flotilla {
namespace {

using StayingUp = ByHand;

constexpr const char* kSmallJob =
    "train --holdout 0 --data rows --format libsvm --model lr --output out ";

TEST_F(StayingUp, ATrainerOfAnotherJobCannotJoinOrDeleteCheckpoints) {
  trainers_ = 1;
  succeed(kSmallJob);
  folder_.write("other", libsvm_rows(1000, 1));
  for (const char* server : {"s0", "s1"}) start(server, "--data rows --epochs 2");
  start("t0-output", "--data rows --overwrite --output elsewhere");
  expect_exit("t0-output", 2, "the server's job id is not");
  start("t0-data", "--data other --overwrite");
  expect_exit("t0-data", 2, "the server's job id is not");
  start("t0", "--data rows --epochs 2");
  expect_exit("t0", 0, "resuming from");
  expect_exits(0);
}

TEST_F(StayingUp, AJobIdJoinsProcessesWhosePathsDiffer) {
  trainers_ = 1;
  for (const char* server : {"s0", "s1"}) start(server, "--data unseen --job-id one");
  start("t0", "--data rows --job-id one");
  expect_exits(0);
}

TEST_F(StayingUp, EachCheckpointRenewsTheRestarts) {
  Process launcher(
      folder_,
      flotilla_command(std::string(kSmallJob) +
                       "--epochs 1000000 --server-num 1 --max-restarts 1 --log-level debug"));
  const auto has_saved_since = [&](size_t start) {
    const std::string log = launcher.log();
    const size_t started = log.find("trainer 0 is process", start);
    return !launcher.is_running() || log.find("saved step", started) != std::string::npos;
  };
  size_t since = 0;
  for (int crash = 0; crash < 3; ++crash) {
    wait_until("a checkpoint", [&] { return has_saved_since(since); });
    ASSERT_TRUE(launcher.is_running()) << launcher.log();
    since = launcher.log().size();
    kill(member_id(launcher, "server 0"), SIGKILL);
  }
  wait_until("a checkpoint", [&] { return has_saved_since(since); });
  launcher.signal(SIGTERM);
  EXPECT_THAT(launcher.wait().errors, HasSubstr("stopped by a signal"));
}

TEST_F(StayingUp, TrainingNeedsNobodyToReadItsLog) {
  const std::string command =
      join(flotilla_command(kSmallJob), " ") + " --epochs 3 --overwrite --profile ";
  // In the second form, the pipe's reader has gone before the job starts.
  for (const char* form : {"{} 2>&-", "{} <&- 2>&-", "exec 3> >(true); wait $!; {} 2>&3"}) {
    for (const char* shape : {"", "--server-num 1", "--pipe-command 'echo noise >&2; cat'"}) {
      const std::string script = fmt::format(fmt::runtime(form), command + shape);
      const Outcome outcome = Process(folder_, {"bash", "-c", script}).wait();
      ASSERT_EQ(outcome.code, 0) << script;
      EXPECT_EQ(Json::parse(outcome.output)["examples"], 3000);
      EXPECT_EQ(run("inspect out").code, 0);
    }
  }
}

TEST_F(StayingUp, UnderKubeflowALostPeerGivesACodeThatItRetries) {
  const Environment pod = {
      {"KUBERNETES_SERVICE_HOST", "10.0.0.1"}, {"PADDLE_JOB_ID", "job"}, {"PADDLE_NNODES", "1"}};
  const std::string lost = "launch --max-restarts 0 -- bash exit-75";
  folder_.write("exit-75", "exit 75");
  EXPECT_EQ(run(lost).code, 75);
  EXPECT_EQ(run(lost, pod).code, 143);
  EXPECT_EQ(run(std::string(kSmallJob) + "--data absent", pod).code, 2);
}

}  // namespace
}  // namespace flotilla

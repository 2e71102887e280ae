// With no launcher, the processes of a job still run a pipe command only once for each file.
#include "flotilla/runtime/base/fail.h"
#include "flotilla/tests/support/by_hand.h"
#include "flotilla/tests/support/json.h"

namespace flotilla {
namespace {

class PipedJob : public ByHand {
 protected:
  // Returns the options of a job whose model depends on the classes, which only the rows can tell.
  std::string piped_through(const std::string& script) const {
    std::filesystem::permissions(folder_.write("pipe", "echo run >>runs; " + script),
                                 std::filesystem::perms::owner_all);
    return "--data rows --loss softmax --pipe-command ./pipe";
  }

  void wait_for_a_run() const {
    wait_until("the command", [&] { return std::filesystem::exists(folder_ / "runs"); });
  }
};

TEST_F(PipedJob, ACommandThatPrintsOtherRowsEachTimeRunsOnceInAnyOrderOfStarting) {
  const std::string options = piped_through("echo \"1 $$:1\"; cat") + " --epochs 2";
  for (const Arguments& order : {Arguments{"s0", "t0", "s1", "t1"}, {"t1", "s1", "t0", "s0"}}) {
    std::filesystem::remove_all(folder_ / "out");
    std::filesystem::remove(folder_ / "runs");
    for (const std::string& name : order)
      start(name, options).wait_for_log(name == "s0" ? "listening" : "connecting to server 0");
    expect_exits(0);
    EXPECT_EQ(read_file(folder_ / "runs"), "run\n");
    EXPECT_EQ(Json::parse(read_file(folder_ / "out/summary.json"))["examples"], 2 * 1001);
  }
}

TEST_F(PipedJob, ACommandThatFailsIsNamedByAllWhoWait) {
  const std::string options = piped_through("exit 3");
  start("s0", options).wait_for_log("listening");
  for (const char* name : {"s1", "t1"}) start(name, options);
  for (const char* name : {"server 1", "trainer 1"})
    processes_.at("s0").wait_for_log(fmt::format("{} waits for the value", name));
  start("t0", options);
  expect_exit("t0", 1, "the pipe command");
  expect_exits(75, "trainer 0 failed: ");
}

TEST_F(PipedJob, ATrainer0ThatNeverStartsIsNamedByAll) {
  const std::string options = piped_through("cat");
  for (const char* name : {"s1", "t1"}) start(name, options).wait_for_log("connecting to server 0");
  start("s0", options + " --timeout 4");
  expect_exits(75, "trainer 0 did not join server 0");
}

TEST_F(PipedJob, AnotherTrainer0MayTakeOverFromOneThatIsKilledWhileItLooks) {
  const std::string options = piped_through("[[ -e go ]] || exec sleep 600; cat");
  start_all(options);
  wait_for_a_run();
  EXPECT_THAT(run("status --servers " + endpoint(0)).errors, HasSubstr("waiting for trainer 0"));
  crash("t0");
  processes_.at("s0").wait_for_log("trainer 0 left before it began");
  folder_.write("go", "");
  start("t0", options);
  expect_exits(0);
}

TEST_F(PipedJob, OnlyTheJobsOwnProcessesLearnItsColumns) {
  common_ = {{"FLOTILLA_JOB_TOKEN", "the-right-secret"}, {"FLOTILLA_OPEN_STATUS", "1"}};
  const std::string options = piped_through("cat") + " --epochs 1000000000";
  start_all(options);
  processes_.at("t0").wait_for_log("epoch 1 of");
  start("t1-stranger", options, {{"FLOTILLA_JOB_TOKEN", "a-wrong-secret"}});
  expect_exit("t1-stranger", 2, "refused this process: its token is wrong");
  start("t1-other", options + " --job-id other");
  expect_exit("t1-other", 2, "refused this process: the server's job id is not");
}

TEST_F(PipedJob, AServerNeedsNoCommand) {
  for (const char* name : {"s0", "s1"}) start(name, "--data rows --loss softmax");
  for (const char* name : {"t0", "t1"}) start(name, piped_through("cat"));
  expect_exits(0);
}

TEST_F(PipedJob, TrainersWithFilesOfTheirOwnAreRefusedIfTheirClassesDiffer) {
  folder_.write("more", libsvm_rows(100) + "7 1:1\n");
  std::string options = piped_through("cat") + " --data-sharded";
  for (const char* name : {"s0", "s1", "t0"}) start(name, options);
  start("t1", options.replace(options.find("rows"), 4, "more"));
  expect_exit("t1", 2, "their programs differ");
}

}  // namespace
}  // namespace flotilla

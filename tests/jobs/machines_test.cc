// Tests jobs of several launchers, which here all run on one host.
#include <csignal>
#include <deque>

#include "flotilla/pserver/net/address/reserved_port.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/tests/support/json.h"
#include "flotilla/tests/support/process.h"

namespace flotilla {
namespace {

class Machines : public CommandTest {
 protected:
  Machines() { folder_.write("rows", libsvm_rows(workload(1000, 350))); }

  std::string master() const { return fmt::format("127.0.0.1:{}", port_.number()); }

  Process& start(const std::string& words, const Environment& environment = {}) {
    return launchers_.emplace_back(folder_, flotilla_command(words), environment);
  }

  Process& start_shell(const std::string& options, const std::string& script,
                       const Environment& environment = {}) {
    Arguments command = flotilla_command("launch --master " + master() + " " + options + " sh -c");
    command.push_back(script);
    return launchers_.emplace_back(folder_, command, environment);
  }

  Process& start_training(int rank, const std::string& more = "") {
    return start(
        fmt::format("{} --output out --log-level debug --master {} --nnodes 2 --rank {} {}",
                    kTraining, master(), rank, more));
  }

  static void expect_exit(Process& launcher, int code, const std::string& words = "") {
    const Outcome outcome = launcher.wait();
    EXPECT_EQ(outcome.code, code) << outcome.errors;
    EXPECT_THAT(outcome.errors, HasSubstr(words));
  }

  void expect_bits_of_undisturbed_run(int restarts) {
    succeed(fmt::format("{} --worker-num 2 --output calm", kTraining));
    EXPECT_TRUE(read_file(folder_ / "out/model/model.flotilla") ==
                read_file(folder_ / "calm/model/model.flotilla"));
    EXPECT_EQ(Json::parse(read_file(folder_ / "out/summary.json"))["restarts"], restarts);
  }

  static constexpr const char* kTraining =
      "train --holdout 0 --data rows --format libsvm --model fm --batch-size 16 --epochs 20 "
      "--checkpoint-every "
      "20";

  ReservedPort port_;
  std::deque<Process> launchers_;
};

TEST_F(Machines, AgreeOnRanksAndEndpoints) {
  const char* script =
      "echo $PADDLE_TRAINER_ID of $PADDLE_TRAINERS_NUM $PADDLE_PSERVERS_IP_PORT_LIST "
      "$PADDLE_NNODES";
  start_shell(
      "--nnodes 2 --rank 1 --server_num 2 --trainer_num 1 --host localhost --start_port 7000",
      script);
  start_shell("--trainer_num 2 --server_num 1 --start_port 8000", script, {{"PADDLE_NNODES", "2"}});
  for (Process& launcher : launchers_) expect_exit(launcher, 0);
  const std::string rest = " of 3 127.0.0.1:8000,localhost:7000,localhost:7001 2\n";
  for (const std::string rank : {"0", "1", "2"})
    EXPECT_EQ(read_file(folder_ / ("log/workerlog." + rank)), rank + rest);
  EXPECT_EQ(read_file(folder_ / "log/serverlog.2"), rest.substr(1));
}

TEST_F(Machines, RestartTogetherWithoutOverwritingAgain) {
  Process& second = start_training(1, "--overwrite");
  Process& first = start_training(0, "--overwrite");
  first.wait_for_log("epoch 3 of");
  kill(member_id(second, "server 1"), SIGKILL);
  expect_exit(second, 0, "restarting the job (1 of 3)");
  expect_exit(first, 0, "machine 1 at 127.0.0.1: server 1 was ended by a signal (Killed)");
  EXPECT_EQ(first.log().find("epoch 1 of"), first.log().rfind("epoch 1 of"));
  expect_bits_of_undisturbed_run(1);
}

TEST_F(Machines, OneReplacesItsTrainerWhileTheOthersGoOn) {
  Process& second = start_training(1);
  Process& first = start_training(0);
  first.wait_for_log("epoch 3 of");
  kill(member_id(second, "trainer 1"), SIGKILL);
  expect_exit(second, 0, "trainer 1 was ended by a signal (Killed), and is replaced");
  expect_exit(first, 0, "takes over slice 1");
  expect_bits_of_undisturbed_run(0);
}

TEST_F(Machines, AKilledLauncherIsWaitedForEvenIfItWasTheMaster) {
  Process& first = start_training(0);
  first.wait_for_log("this process is the master");
  Process& second = start_training(1);
  first.wait_for_log("epoch 2 of");
  first.signal(SIGKILL);
  second.wait_for_log("restarting the job (1 of 3)");
  second.wait_for_log("this process is the master");
  Process& third = start_training(0);
  third.wait_for_log("saved step");
  third.signal(SIGKILL);
  expect_exit(start_training(0), 0);
  expect_exit(second, 0, "machine 0 at 127.0.0.1: its launcher broke the connection");
  expect_bits_of_undisturbed_run(2);
}

TEST_F(Machines, AFrozenLauncherIsReplaced) {
  const char* script = "[ $FLOTILLA_RESTARTS = 1 ] || exec sleep 999";
  Process& first = start_shell("--nnodes 2 --log-level debug", script);
  first.wait_for_log("this process is the master");
  Process& frozen = start_shell("--nnodes 2", script);
  frozen.wait_for_log("started");
  frozen.signal(SIGSTOP);
  expect_exit(start_shell("--nnodes 2", script), 0);
  expect_exit(first, 0, "fell silent, and another asked for its place");
}

TEST_F(Machines, OnesErrorEndsAllWithItsCodeAndCause) {
  start_shell("--nnodes 2 --rank 0", "exec sleep 999");
  start_shell("--nnodes 2 --rank 1",
              "[ $TRAINING_ROLE = PSERVER ] && exec sleep 999; echo the cause; exit 7");
  expect_exit(launchers_[0], 7,
              "machine 1 at 127.0.0.1: trainer 1 exited with status 7: the cause");
  expect_exit(launchers_[1], 7, "trainer 1 exited with status 7");

  start_shell("--nnodes 2 --rank 0", "exec sleep 999");
  expect_exit(start("launch --nnodes 2 --master " + master() + " ./absent"), 2,
              "cannot run './absent'");
  expect_exit(launchers_[2], 2, "cannot run './absent'");
}

TEST_F(Machines, OneThatOnlyLostAPeerGivesTheCauseAlone) {
  Process& lost_peer = start_shell("--nnodes 2 --rank 0", "exit 75");
  start_shell("--nnodes 2 --rank 1", "echo the cause; exit 7");
  EXPECT_THAT(lost_peer.wait().errors, ::testing::AllOf(HasSubstr("status 7: the cause"),
                                                        ::testing::Not(HasSubstr("lost a peer"))));
}

TEST_F(Machines, NoneSucceedsBeforeAllHaveAndAllGiveUpTogether) {
  start_shell("--nnodes 2 --rank 0 --max_restart 1", "echo $FLOTILLA_RESTARTS");
  start_shell("--nnodes 2 --rank 1 --max_restart 1", "exit 75");
  for (Process& launcher : launchers_) expect_exit(launcher, 75, "--max-restarts is 1");
  EXPECT_EQ(read_file(folder_ / "log/workerlog.0"), "0\n1\n");
}

TEST_F(Machines, ThoseThatNeverComeAreNamed) {
  expect_exit(start_shell("--nnodes 3 --rank 1 --timeout 3", "true"), 75,
              "only 1 of 3 machines joined, from 127.0.0.1; missing: rank 0, 2");
  Process& waiting = start_shell("--nnodes 2 --log-level debug", "true");
  waiting.wait_for_log("this process is the master");
  waiting.signal(SIGTERM);
  expect_exit(waiting, 75, "stopped by a signal");
}

TEST_F(Machines, LaunchersThatDoNotBelongAreRefusedAndTheJobGoesOn) {
  const Environment ours = {{"FLOTILLA_JOB_TOKEN", "right"}, {"PADDLE_JOB_ID", "ours"}};
  const char* script = "until [ -e finish ]; do sleep 0.1; done";
  Process& first = start_shell("--nnodes 2 --rank 0 --log-level debug", script, ours);
  first.wait_for_log("this process is the master");
  expect_exit(start_shell("--nnodes 2", "true", {{"FLOTILLA_JOB_TOKEN", "wrong"}}), 2,
              "its token is wrong");
  expect_exit(start_shell("--nnodes 2 --job_id theirs", "true", ours), 2, "job id is not 'theirs'");
  expect_exit(start_shell("--nnodes 3", "true", ours), 2,
              "it counts 3 in the job, and the master counts 2");
  expect_exit(start_shell("--nnodes 2 --rank 0", "true", ours), 2,
              "another machine has the rank 0");
  expect_failure(2, "the port of a job's master", "status --servers " + master(), ours);
  Process& second = start_shell("--nnodes 2", script, ours);
  second.wait_for_log("started");
  expect_exit(start_shell("--nnodes 2", "true", ours), 2, "the job has all its 2 machines");
  folder_.write("finish", "");
  expect_exit(first, 0);
  expect_exit(second, 0);
  EXPECT_THAT(first.log(), ::testing::Not(HasSubstr("restarting")));
}

TEST_F(Machines, EvenRanksServeAndOddRanksTrain) {
  for (const std::string rank : {"3", "2", "1", "0"}) {
    start(fmt::format("{} --output out --role-maker mpi", kTraining),
          {{"PMI_RANK", rank}, {"PMI_SIZE", "4"}, {"PADDLE_MASTER", master()}});
  }
  expect_exit(launchers_[0], 0);
  expect_exit(launchers_[1], 0, "server 1 at 127.0.0.1:");
  expect_exit(launchers_[2], 0, "epoch 20 of");
  expect_exit(launchers_[3], 0, "server 0 at 127.0.0.1:");
  expect_bits_of_undisturbed_run(0);
}

}  // namespace
}  // namespace flotilla

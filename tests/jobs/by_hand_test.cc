// Jobs whose processes start in any order, and fail in any way.
#include "flotilla/tests/support/by_hand.h"

#include <sys/resource.h>

#include <algorithm>
#include <csignal>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/tests/support/json.h"

namespace flotilla {
namespace {

class Losing : public ByHand {
 protected:
  // Signals one process of a job that would run for days, and expects the others to name it.
  void expect_loss(const std::string& victim, int signal, const std::string& words,
                   const std::string& options = "") {
    start_all(endless("--timeout 5 " + options));
    processes_.at("t0").wait_for_log("epoch 2 of");
    const auto kept = processes_.extract(victim);
    kept.mapped().signal(signal);
    expect_exits(75, words);
  }
};

TEST_F(ByHand, AnyOrderOfStartingGivesTheLaunchersModel) {
  succeed(
      "train --holdout 0 --data rows --format libsvm --model lr --epochs 2 --server-num 2 "
      "--worker-num 2 "
      "--output launched");
  for (const Arguments& order :
       {Arguments{"s0", "s1", "t0", "t1"}, {"t1", "t0", "s1", "s0"}, {"t0", "s1", "t1", "s0"}}) {
    std::filesystem::remove_all(folder_ / "out");
    for (const std::string& name : order) {
      start(name, "--data rows --epochs 2").wait_for_log(name == "s0" ? "listening" : "connecting");
    }
    expect_exits(0);
    EXPECT_TRUE(read_file(folder_ / "out/model/model.flotilla") ==
                read_file(folder_ / "launched/model/model.flotilla"));
  }
  start_all("--data rows --epochs 2");
  processes_.at("t0").wait_for_log("already finished");
  expect_exits(0);
}

TEST_F(ByHand, UnevenAndEmptyShardsCountEachRowOnceAnEpoch) {
  trainers_ = 3;
  folder_.write("t0", libsvm_rows(10));
  folder_.write("t1", libsvm_rows(1000));
  folder_.write("t2", "");
  for (const std::string name : {"s0", "s1", "t0", "t1", "t2"}) {
    start(name, fmt::format("--data-sharded --epochs 3 --batch-size 16 --data {0} --eval-data {0}",
                            name));
  }
  expect_exits(0);
  const Json summary = Json::parse(read_file(folder_ / "out/summary.json"));
  EXPECT_EQ(summary["examples"], 3 * 1010);
  EXPECT_EQ(summary["eval"]["rows"], 1010);

  // The finished job's score is not passed off as that of other rows.
  for (const bool has_same_rows : {true, false}) {
    for (const char* name : {"s0", "s1", "t0", "t1", "t2"}) {
      start(name, fmt::format("--data-sharded --epochs 3 --batch-size 16 --data {} --eval-data {}",
                              name, has_same_rows ? name : "t0"));
    }
    const Outcome outcome = processes_.extract("t0").mapped().wait();
    EXPECT_EQ(Json::parse(outcome.output).contains("eval"), has_same_rows) << outcome.errors;
    expect_exits(0);
  }
}

TEST_F(ByHand, TrainersThatSeeDifferentFilesAreRefused) {
  folder_.write("other", libsvm_rows(1000, 1));
  start("t1", "--data other --job-id same");
  start_all("--data rows --job-id same");
  for (auto& [name, process] : processes_) {
    const Outcome outcome = process.wait();
    EXPECT_THAT(outcome.code, ::testing::AnyOf(2, 75));
    EXPECT_THAT(outcome.errors, HasSubstr("see different files under --data")) << name;
  }
}

TEST_F(ByHand, ATrainerThatPausesIsNamedAndWaitedFor) {
  start_all(fmt::format("--data rows --epochs {} --batch-size 1 --no-checkpoints --slices off",
                        workload(12, 4)));
  processes_.at("t0").wait_for_log("epoch 1 of");
  processes_.at("t1").signal(SIGSTOP);
  processes_.at("s1").wait_for_log("waiting for trainer 1");
  processes_.at("t1").signal(SIGCONT);
  expect_exits(0);
}

TEST_F(Losing, AKilledTrainerWithoutSlicesIsNamedByAll) {
  expect_loss("t1", SIGKILL, "trainer 1 at 127.0.0.1 broke the connection", "--slices off");
}

TEST_F(Losing, AKilledServerIsNamedByAll) {
  for (const char* options : {"", "--slices off --overwrite"})
    expect_loss("s1", SIGKILL, "server 1 at 127.0.0.1", options);
}

TEST_F(Losing, AFrozenTrainerWithoutSlicesIsNamedByAll) {
  expect_loss("t1", SIGSTOP, "trainer 1 at 127.0.0.1 has been silent for 5 s", "--slices off");
}

TEST_F(Losing, AFrozenServerIsNamedByAll) {
  for (const char* options : {"", "--slices off --overwrite"})
    expect_loss("s0", SIGSTOP, "server 0 at " + endpoint(0) + " has been silent for 5 s", options);
}

TEST_F(ByHand, AWriteThatFailsOnServer1AloneEndsTheJobAndIsNamedByAll) {
  for (const char* options : {"", "--slices off --overwrite"}) {
    // The server inherits this, so past the limit its writes fail, as on a full disk. The limit
    // holds for its log too.
    const auto handler = signal(SIGXFSZ, SIG_IGN);
    const Process& server = start("s1", endless(options) + " --log-level error");
    signal(SIGXFSZ, handler);
    const rlimit small = {.rlim_cur = 2048, .rlim_max = 2048};
    ASSERT_EQ(prlimit(server.id(), RLIMIT_FSIZE, &small, nullptr), 0);
    start_all(endless(options));
    const std::string words = "could not be saved, and the earlier ones are whole: cannot write";
    expect_exit("s0", 1, words);
    expect_exits(75, words);
  }
}

TEST_F(ByHand, TheSliceOfATrainerThatNeverStartsIsTakenByAnother) {
  for (const char* name : {"s0", "s1", "t0"}) start(name, "--data rows");
  expect_exits(0);
  succeed("train --holdout 0 --data rows --format libsvm --model lr --worker-num 2 --output both");
  EXPECT_TRUE(read_file(folder_ / "out/model/model.flotilla") ==
              read_file(folder_ / "both/model/model.flotilla"));
}

TEST_F(ByHand, ATrainerWithoutSlicesThatNeverStartsIsNamedByAll) {
  common_["PADDLE_TRAINER_ENDPOINTS"] = "first:1,second:2";
  start("t0", "--data rows --slices off").wait_for_log("connecting");
  for (const char* name : {"s0", "s1"}) start(name, "--data rows --slices off --timeout 4");
  expect_exits(75, "trainer 1 at second:2 did not join");
}

TEST_F(ByHand, ATrainer0ThatNeverStartsIsNamedByAll) {
  start("t1", "--data rows").wait_for_log("connecting");
  start("s1", "--data rows").wait_for_log("connecting");
  start("s0", "--data rows --timeout 4");
  expect_exits(75, "trainer 0 did not join");
}

TEST_F(ByHand, AServerNeedsNoDataEvenIfTheModelDependsOnIt) {
  const std::string options = " --loss softmax";
  for (const char* name : {"s0", "s1"}) start(name, "--data-sharded --data absent" + options);
  for (const char* name : {"t0", "t1"}) start(name, "--data-sharded --data rows" + options);
  expect_exits(0);
}

TEST_F(ByHand, OfTwoThatStartWithOneRankOnlyOneIsRefused) {
  const std::string options = endless("--slices off");
  start("s0", options);
  start("s1", options).wait_for_log("connecting");
  // Server 0 seats the first, and the two then race for server 1.
  processes_.at("s1").signal(SIGSTOP);
  Process& first = start("t0", options);
  processes_.at("s0").wait_for_log("trainer 0 has joined");
  start("t0-again", options).wait_for_log("connecting");
  processes_.at("s1").signal(SIGCONT);
  expect_exit("t0-again", 2, "another process is already trainer 0");
  start("t1", options);
  first.wait_for_log("epoch 2 of");
}

TEST_F(ByHand, NoProcessFinishesBeforeTheModelIsSaved) {
  std::filesystem::create_directory(folder_ / "out");
  folder_.write("out/model", "a file is in the way");
  start_all("--data rows");
  expect_exit("t0", 1, "cannot make the folder 'out/model'");
  expect_exits(75, "trainer 0 failed");
}

TEST_F(ByHand, ServersExitWhenTheirTrainersAreGoneForGood) {
  for (const auto& [options, words] :
       {std::pair("", "no trainer has come for slice"),
        {"--slices off --overwrite", "no trainer has come for rank"}}) {
    start_all(endless("--mode async --timeout 4 ") + options);
    processes_.at("t0").wait_for_log("epoch 2 of");
    crash("t0");
    crash("t1");
    expect_exits(75, words);
  }
}

TEST_F(ByHand, AServerThatComesBackEmptyIsNotTrainedOn) {
  trainers_ = 1;
  const std::string options = endless("--mode async --checkpoint-interval 0 --slices off");
  start_all(options);
  processes_.at("t0").wait_for_log("epoch 2 of");
  // The trainer goes first, so nobody tells server 0.
  crash("t0");
  crash("s1");
  start_all(options);
  for (auto& [name, process] : processes_) {
    const Outcome outcome = process.wait();
    EXPECT_EQ(outcome.code, 75) << name;
    EXPECT_THAT(outcome.errors, HasSubstr(endpoint(1) + " broke the connection"));
    EXPECT_THAT(outcome.errors, Not(HasSubstr("goes on without this process")));
  }
}

TEST_F(ByHand, TrainersWithoutViewsNoticeThatTheyHaveMetDifferentServers) {
  const std::string options = endless("--slices off");
  for (const char* name : {"s0", "s1", "t0"}) start(name, options);
  wait_until("trainer 0's first request", [&] {
    const Outcome status = run("status --json --timeout 1 --servers " + endpoint(0));
    return status.output.find("\"waiting\"") != std::string::npos;
  });
  processes_.at("t0").signal(SIGSTOP);
  crash("s1");
  start_all(options);
  expect_exit("s0", 75, "a server was started again and has lost its parameters");
}

TEST_F(ByHand, AProxyInTheEnvironmentIsNotUsed) {
  const ReservedPort nobody;
  for (const char* name : {"http_proxy", "https_proxy", "grpc_proxy"})
    common_[name] = fmt::format("http://127.0.0.1:{}", nobody.number());
  common_["no_proxy"] = common_["no_grpc_proxy"] = "";
  start_all("--data rows");
  expect_exits(0);
}

TEST_F(ByHand, ServersThatDoNotShareTheCheckpointFolderAreToldSo) {
  const Environment elsewhere = {{"TRAINING_ROLE", "PSERVER"},
                                 {"PADDLE_PSERVER_ID", "1"},
                                 {"PADDLE_TRAINERS_NUM", "2"},
                                 {"PADDLE_PSERVERS_IP_PORT_LIST", endpoint(0) + "," + endpoint(1)}};
  const TempFolder other_machine;
  const std::string command =
      "train --holdout 0 --data rows --format libsvm --model lr --output out";
  for (const bool keeps_checkpoints : {true, false}) {
    const std::string option = keeps_checkpoints ? " --job-id j" : " --job-id j --no-checkpoints";
    Process apart(other_machine, flotilla_command(command + option), elsewhere);
    for (const char* name : {"s0", "t0", "t1"}) start(name, "--data rows" + option);
    expect_exits(keeps_checkpoints ? 75 : 0, keeps_checkpoints ? "that all servers share" : "");
    EXPECT_EQ(apart.wait().code, keeps_checkpoints ? 2 : 0);
  }
}

}  // namespace
}  // namespace flotilla

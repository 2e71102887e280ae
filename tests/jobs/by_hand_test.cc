// Jobs whose processes are started one by one, with only Fleet's variables to give them roles.
#include <algorithm>
#include <csignal>
#include <deque>

#include "flotilla/deploy/launcher/reserved_port.h"
#include "flotilla/deploy/results.h"
#include "flotilla/runtime/fail.h"
#include "flotilla/tests/support/process.h"

namespace flotilla {
namespace {

class ByHand : public CommandTest {
 protected:
  ByHand() { folder_.write("rows", libsvm_rows(1000)); }

  // "s1" is server 1 and "t0" is trainer 0. One that is running already is left as it is.
  Process& start(const std::string& name, const std::string& options) {
    const std::string index = name.substr(1);
    Environment environment = {
        {"PADDLE_PSERVERS_IP_PORT_LIST",
         fmt::format("127.0.0.1:{},127.0.0.1:{}", ports_[0].number(), ports_[1].number())},
        {"PADDLE_TRAINERS_NUM", std::to_string(trainers_)}};
    if (name.starts_with('s')) {
      environment.insert({{"TRAINING_ROLE", "PSERVER"},
                          {"POD_IP", "127.0.0.1"},
                          {"PADDLE_PORT", std::to_string(ports_[std::stoi(index)].number())}});
    } else {
      environment.insert({{"TRAINING_ROLE", "TRAINER"}, {"PADDLE_TRAINER_ID", index}});
    }
    const Arguments command = flotilla_command(
        "train --format libsvm --model lr --output out --log-level debug " + options);
    return processes_.try_emplace(name, folder_, command, environment).first->second;
  }

  void start_all(const std::string& options) {
    for (const char* name : {"s0", "s1", "t0", "t1"}) start(name, options);
  }

  // Waits for all that are left.
  void expect_exits(int code, const std::string& words = "") {
    for (auto& [name, process] : processes_) {
      const Outcome outcome = process.wait();
      EXPECT_EQ(outcome.code, code) << name << '\n' << outcome.errors;
      EXPECT_THAT(outcome.errors, HasSubstr(words)) << name;
    }
    processes_.clear();
  }

  // Signals one process of a job that would run for days, and expects the others to name it.
  void expect_loss(const std::string& victim, int signal, const std::string& words) {
    start_all("--data rows --epochs 1000000000 --timeout 5");
    processes_.at("t0").wait_for_log("epoch 2 of");
    const auto kept = processes_.extract(victim);
    kept.mapped().signal(signal);
    expect_exits(75, words);
  }

  int trainers_ = 2;
  std::deque<ReservedPort> ports_{2};
  std::map<std::string, Process> processes_;
};

TEST_F(ByHand, AnyOrderOfStartingGivesTheLaunchersModel) {
  succeed(
      "train --data rows --format libsvm --model lr --epochs 2 --server-num 2 --worker-num 2 "
      "--output launched");
  for (const Arguments& order :
       {Arguments{"s0", "s1", "t0", "t1"}, {"t1", "t0", "s1", "s0"}, {"t0", "s1", "t1", "s0"}}) {
    std::filesystem::remove_all(folder_ / "out");
    for (const std::string& name : order) {
      start(name, "--data rows --epochs 2")
          .wait_for_log(name.starts_with('s') ? "listening" : "connecting");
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
}

TEST_F(ByHand, TrainersThatSeeDifferentFilesAreRefused) {
  folder_.write("other", libsvm_rows(1000, 1));
  start("t1", "--data other");
  start_all("--data rows");
  for (auto& [name, process] : processes_) {
    const Outcome outcome = process.wait();
    EXPECT_THAT(outcome.code, ::testing::AnyOf(2, 75));
    EXPECT_THAT(outcome.errors, HasSubstr("see different files under --data")) << name;
  }
}

TEST_F(ByHand, ATrainerThatPausesIsNamedAndWaitedFor) {
  start_all("--data rows --epochs 12 --batch-size 1");
  processes_.at("t0").wait_for_log("epoch 1 of");
  processes_.at("t1").signal(SIGSTOP);
  processes_.at("s1").wait_for_log("waiting for trainer 1");
  processes_.at("t1").signal(SIGCONT);
  expect_exits(0);
}

TEST_F(ByHand, AKilledTrainerIsNamedByAll) {
  expect_loss("t1", SIGKILL, "trainer 1 broke the connection");
}

TEST_F(ByHand, AKilledServerIsNamedByAll) { expect_loss("s1", SIGKILL, "server 1 at 127.0.0.1"); }

TEST_F(ByHand, AFrozenTrainerIsNamedByAll) {
  expect_loss("t1", SIGSTOP, "trainer 1 has been silent for 5 s");
}

TEST_F(ByHand, AFrozenServerIsNamedByAll) { expect_loss("s0", SIGSTOP, "server 0 at 127.0.0.1"); }

}  // namespace
}  // namespace flotilla

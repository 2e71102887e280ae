// Sync jobs end with the same bits, whatever is killed and whenever.
#include <csignal>
#include <random>
#include <thread>

#include "flotilla/fleet/rendezvous/layout.h"
#include "flotilla/pserver/checkpoint/files.h"
#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/os/file.h"
#include "flotilla/tests/support/json.h"
#include "flotilla/tests/support/process.h"

namespace flotilla {
namespace {

using Clock = std::chrono::steady_clock;

class Crash : public CommandTest {
 protected:
  Crash() {
    folder_.write("rows", libsvm_rows(workload(1501, 501)));
    folder_.write("held-out", libsvm_rows(workload(2100, 300), 1));
  }

  std::string job(const std::string& output) const {
    return "train --holdout 0 --data rows --eval-data held-out --format libsvm --model deepfm "
           "--optimizer adam --hidden 4 "
           "--min-count 3 --batch-size 8 --epochs 4 --checkpoint-every 20 --log-level debug " +
           options_ + " --output " + output;
  }

  bool is_saving(const std::string& output) const {
    return !unfinished_checkpoints_in(folder_ / (output + "/checkpoints")).empty();
  }

  // A command that finds its job finished scores the model as `evaluate` does, which sums in
  // another order than the trainers.
  void expect_same_result(const std::string& output, bool was_found_finished = false) const {
    EXPECT_TRUE(succeed("predict --data held-out --model-dir " + output) ==
                succeed("predict --data held-out --model-dir calm"));
    for (const char* file : {"/model/model.flotilla", "/state/persistables.flotilla"})
      EXPECT_TRUE(read_file(folder_ / (output + file)) == read_file(folder_ / "calm" + file))
          << file;
    Json calm = Json::parse(read_file(folder_ / "calm/summary.json"));
    if (was_found_finished)
      calm["eval"] = Json::parse(succeed("evaluate --data held-out --model-dir calm"));
    const Json summary = Json::parse(read_file(folder_ / (output + "/summary.json")));
    for (const char* key : {"examples", "eval", "tables", "model_epoch", "bad_rows"})
      EXPECT_EQ(summary[key], calm[key]) << key;
    EXPECT_EQ(epoch_losses(output), epoch_losses("calm"));
  }

  Numbers epoch_losses(const std::string& output) const {
    Numbers losses;
    std::istringstream lines(read_file(folder_ / (output + "/metrics.jsonl")));
    for (std::string line; std::getline(lines, line);) {
      if (const Json record = Json::parse(line); record["kind"] == "epoch")
        losses.push_back(record["loss"]);
    }
    return losses;
  }

  // Kills each victim in turn, by turns at a random time and in the midst of a checkpoint. "" is
  // the command itself, which is then run again. FLOTILLA_TEST_KILLS asks for more kills.
  void kill_at_random(const std::vector<std::string>& victims, uint64_t seed) {
    const Clock::time_point begun = Clock::now();
    succeed(job("calm"));
    Clock::duration length = Clock::now() - begun;
    ASSERT_THAT(succeed("inspect calm"), HasSubstr("with only what has changed since"));
    const size_t wanted =
        std::stoul(environment("FLOTILLA_TEST_KILLS")
                       .value_or(std::to_string(workload(2, 1) * victims.size())));
    std::mt19937_64 random(seed);
    for (size_t kills = 0; kills < wanted;) {
      const std::string& victim = victims[kills % victims.size()];
      SCOPED_TRACE(fmt::format("kill {} of '{}'", kills, victim));
      std::filesystem::remove_all(folder_ / "out");
      Process command(folder_, flotilla_command(job("out")));
      const pid_t target = victim.empty() ? command.id() : member_id(command, victim);
      std::this_thread::sleep_for(length * std::uniform_real_distribution<double>()(random));
      const bool waits_for_checkpoint = (kills / victims.size() + kills % victims.size()) % 2 == 1;
      while (waits_for_checkpoint && command.is_running() && !is_saving("out")) {
      }
      if (!command.is_running() || !is_alive(target)) {
        length = length * 4 / 5;  // The undisturbed run may have been slowed by other work.
        continue;
      }
      kill(target, SIGKILL);
      const Outcome outcome = command.wait();
      // It may have been exiting already.
      if (victim.empty() ? outcome.code == 0 : outcome.errors.find("Killed") == std::string::npos)
        continue;
      ++kills;
      const Outcome last = victim.empty() ? run(job("out")) : outcome;
      ASSERT_EQ(last.code, 0) << last.errors;
      if (!victim.empty()) {
        EXPECT_THAT(outcome.errors, HasSubstr(victim + " was ended by a signal (Killed)"));
        const bool was_restarted = outcome.errors.find("restarting the job") != std::string::npos;
        const bool has_slice = victim.starts_with("trainer") && !options_.ends_with("--slices off");
        EXPECT_TRUE(was_restarted || has_slice) << outcome.errors;
        EXPECT_EQ(Json::parse(outcome.output)["restarts"], was_restarted ? 1 : 0);
      }
      expect_same_result("out", last.errors.find("already finished") != std::string::npos);
    }
  }

  std::string options_ = "--server-num 2 --worker-num 2";
};

TEST_F(Crash, AnyProcessOfAClusterMayBeKilled) {
  kill_at_random({"trainer 0", "server 1", "", "trainer 1", "server 0"}, 1);
}

TEST_F(Crash, SoMayATrainerWithoutSlices) {
  options_ += " --slices off";
  kill_at_random({"trainer 0", "trainer 1"}, 4);
}

TEST_F(Crash, ARerunOfAFinishedJobChangesNoResult) {
  succeed(job("calm"));
  succeed(job("out"));
  EXPECT_THAT(run(job("out")).errors, HasSubstr("already finished"));
  expect_same_result("out", true);
}

TEST_F(Crash, ARestartThatFindsTheJobFinishedIsCounted) {
  const std::string command =
      "train --holdout 0 --data rows --format libsvm --model lr --output out";
  EXPECT_EQ(Json::parse(succeed(command))["restarts"], 0);
  const Outcome restarted = run(command, {{kRestartsVariable, "2"}});
  EXPECT_THAT(restarted.errors, HasSubstr("already finished"));
  EXPECT_EQ(Json::parse(restarted.output)["restarts"], 2);
  EXPECT_EQ(Json::parse(succeed(command))["restarts"], 2);
}

TEST_F(Crash, TheBestEpochSurvivesToo) {
  options_ += " --keep-best --learning-rate 0.02";
  kill_at_random({"trainer 0", ""}, 2);
}

TEST_F(Crash, ALoneProcessMayBeKilled) {
  options_ = "";
  kill_at_random({"", ""}, 3);
}

TEST_F(Crash, SigtermSavesTheStepItCameAt) {
  for (const char* shape : {"", "--server-num 2 --worker-num 2"}) {
    options_ = shape;
    std::filesystem::remove_all(folder_ / "out");
    // It would never finish, and saves nothing unless it is asked.
    std::string endless = job("out");
    endless.replace(endless.find("--epochs 4 --checkpoint-every 20"), 32, "--epochs 1000000");
    Process command(folder_, flotilla_command(endless));
    command.wait_for_log("epoch 1 of");
    command.signal(SIGTERM);
    const Outcome outcome = command.wait();
    EXPECT_EQ(outcome.code, 75);
    EXPECT_THAT(outcome.errors, HasSubstr("the job was pre-empted, and saved step"));

    // A slow machine may have let it pass epoch 4.
    const size_t last = outcome.errors.rfind("info: epoch ") + 12;
    const std::string epochs =
        fmt::format("--epochs {}", std::stoi(outcome.errors.substr(last)) + 2);
    const auto with_epochs = [&](std::string text) {
      return text.replace(text.find("--epochs 4"), 10, epochs);
    };
    succeed(with_epochs(job("calm --overwrite")));
    EXPECT_THAT(run(with_epochs(job("out"))).errors, HasSubstr("resuming from"));
    expect_same_result("out");
  }
}

TEST_F(Crash, AFrozenServerIsNamedAndReplaced) {
  options_ += " --timeout 4";
  succeed(job("calm"));
  Process launcher(folder_, flotilla_command(job("out")));
  const pid_t server = member_id(launcher, "server 1");
  launcher.wait_for_log("saved step");
  kill(server, SIGSTOP);
  const Outcome outcome = launcher.wait();
  EXPECT_EQ(outcome.code, 0);
  EXPECT_THAT(outcome.errors, HasSubstr("error: server 1 was suspended"));
  EXPECT_FALSE(is_alive(server));
  expect_same_result("out");
}

TEST_F(Crash, APipeCommandDiesWithItsReader) {
  Arguments command = flotilla_command(
      "train --holdout 0 --data rows --format libsvm --model lr --output out --pipe-command");
  command.emplace_back("sleep 999 & echo $! > pid; echo ready >&2; wait");
  Process reader(folder_, command);
  reader.wait_for_log("ready");
  kill(reader.id(), SIGKILL);
  wait_until("the pipe command's end",
             [&] { return !is_alive(std::stoi(read_file(folder_ / "pid"))); });
}

TEST_F(Crash, APipeCommandDiesWithAReaderThatIsKilledAsItStarts) {
  Arguments command = flotilla_command(
      "train --holdout 0 --data rows --format libsvm --model lr --output out --pipe-command");
  command.emplace_back("echo $$ > pid; kill -s KILL $PPID; sleep 999");
  EXPECT_EQ(Process(folder_, command).wait().code, 128 + SIGKILL);
  wait_until("the pipe command's end",
             [&] { return !is_alive(std::stoi(read_file(folder_ / "pid"))); });
}

TEST_F(Crash, AProgramWithItsOwnLoopResumes) {
  const std::string launch = "launch --log-level debug --server-num 2 --worker-num 2 -- " +
                             built_program("resumable") + fmt::format(" {}", workload(3000, 1200));
  const std::string calm = succeed(launch);
  EXPECT_THAT(calm, HasSubstr("held-out error 0.00"));
  for (const int signal : {SIGKILL, SIGTERM}) {
    std::filesystem::remove_all(folder_ / "checkpoints");
    Process launcher(folder_, flotilla_command(launch));
    const pid_t server = member_id(launcher, "server 1");
    launcher.wait_for_log("saved step 500");
    kill(server, signal);
    const Outcome outcome = launcher.wait();
    EXPECT_THAT(outcome.errors, HasSubstr("resuming from"));
    EXPECT_EQ(outcome.output, calm);
  }
}

}  // namespace
}  // namespace flotilla

// Watching a running job: `flotilla status` and the metrics.
#include <csignal>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/tests/support/by_hand.h"
#include "flotilla/tests/support/json.h"

namespace flotilla {
namespace {

using ::testing::ContainsRegex;

class JobStatus : public ByHand {
 protected:
  std::string command() const { return "status --servers " + endpoint(0) + "," + endpoint(1); }
  Json servers() const {
    return Json::parse(run(command() + " --json", common_).output)["servers"];
  }

  static std::string metrics_at(int port) {
    const TempFolder folder;
    const char* get =
        R"(exec 3<>/dev/tcp/127.0.0.1/$0; printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3; cat <&3)";
    return Process(folder, {"bash", "-c", get, std::to_string(port)}).wait().output;
  }
};

TEST_F(JobStatus, ShowsWhoIsAbsentAndWhoHoldsUpTheOthers) {
  const std::string options = endless("--slices off");
  for (const char* name : {"s0", "s1", "t0"}) start(name, options);
  wait_until("trainer 0", [&] { return servers()[1]["trainers"][0]["state"] == "waiting"; });
  EXPECT_THAT(succeed(command()), ContainsRegex("\n1 +- +0 +0 +never +never +0% +absent\n"));

  Process& straggler = start("t1", options);
  processes_.at("t0").wait_for_log("epoch 3 of");
  straggler.signal(SIGSTOP);
  wait_until("its silence", [&] { return servers()[0]["trainers"][1]["seconds_since_heard"] > 1; });
  const Json trainers = servers()[0]["trainers"];
  EXPECT_LT(trainers[0]["seconds_since_heard"], trainers[1]["seconds_since_heard"]);
  EXPECT_GE(trainers[1]["step"], 6);
  EXPECT_EQ(trainers[1]["examples"].get<int>() % 500, trainers[1]["step"].get<int>() % 2 * 256);
  EXPECT_EQ(trainers[1]["mean_staleness"], 0);
  EXPECT_THAT(succeed(command()),
              ContainsRegex("\n0 +127.0.0.1 [^\n]* waiting\n1 [^\n]* holding up the others\n"));
}

TEST_F(JobStatus, StepsGoOnFromTheCheckpointAndCountAlikeInEveryMode) {
  const int epochs = 50;
  for (const std::string mode : {"sync", "async --merge-steps 2", "geo"}) {
    std::filesystem::remove_all(folder_ / "out");
    succeed(
        fmt::format("train --holdout 0 --format libsvm --model lr --output out --data rows "
                    "--epochs {} --worker-num 2 "
                    "--mode {}",
                    epochs, mode));
    start_all(endless("--mode " + mode));
    processes_.at("t0").wait_for_log(fmt::format("epoch {} of", epochs + 2));
    const Json trainer = servers()[0]["trainers"][0];
    const int steps_since = trainer["step"].get<int>() - 2 * epochs;
    EXPECT_GE(steps_since, 4) << mode;
    EXPECT_EQ(trainer["examples"], steps_since / 2 * 500 + steps_since % 2 * 256) << mode;
    processes_.clear();
  }
}

TEST_F(JobStatus, NeedsTheTokenAndNamesAServerThatDoesNotAnswer) {
  common_ = {{"FLOTILLA_JOB_TOKEN", "secret"}};
  start("s0", endless("--slices off")).wait_for_log("is listening");
  expect_failure(1, "still waiting for trainer 0", "status --servers " + endpoint(0));
  start("t0", endless("--slices off"));
  processes_.at("s0").wait_for_log("trainer 0 has joined");
  expect_failure(2, "its token is missing", "status --servers " + endpoint(0));
  const Outcome outcome = run(command() + " --timeout 2", common_);
  EXPECT_EQ(outcome.code, 1);
  EXPECT_THAT(outcome.errors, HasSubstr("the server at " + endpoint(1) + " did not answer"));
  EXPECT_THAT(outcome.output, ContainsRegex("\n0 +" + endpoint(0) + " .* none yet\n.*no answer\n"));
  expect_failure(2, "status needs --servers", "status");
}

TEST_F(JobStatus, ALocalJobSaysHowToWatchItAndStillKeepsOutTrainers) {
  const Process launcher(folder_, flotilla_command("train --holdout 0 --format libsvm --model lr "
                                                   "--output local --server-num 2 --worker-num 2 " +
                                                   endless()));
  launcher.wait_for_log("epoch 2 of");
  const std::string log = launcher.log();
  const size_t from = log.find("status --servers ");
  const std::string words = log.substr(from, log.find('\n', from) - from);
  EXPECT_THAT(succeed(words), HasSubstr("LAST HEARD"));
  start("t0", endless(), {{"PADDLE_PSERVERS_IP_PORT_LIST", words.substr(words.rfind(' ') + 1)}});
  expect_exits(2, "its token is missing");
}

TEST_F(JobStatus, MetricsAreOfferedOnTheGivenPort) {
  const ReservedPort port;
  start("s0", endless(fmt::format("--checkpoint-every 1 --metrics-port {}", port.number())));
  start_all(endless("--checkpoint-every 1"));
  wait_until("the table's rows", [&] {
    return ::testing::Value(metrics_at(port.number()),
                            ContainsRegex("\nflotilla_table_rows[^ ]* [1-9]"));
  });
  const std::string page = metrics_at(port.number());
  for (const std::string name :
       {"steps_total", "examples_total", "waiting_seconds_total", "staleness_updates_count",
        "received_bytes_total", "sent_bytes_total"})
    EXPECT_THAT(page,
                ContainsRegex("\nflotilla_" + name + R"(\{trainer="1",server="0"\} [0.]*[1-9])"));
  for (const std::string name :
       {"updates_total", "resident_memory_bytes", "checkpoint_age_seconds"})
    EXPECT_THAT(page, ContainsRegex("\nflotilla_" + name + R"(\{server="0"\} [0.]*[1-9])"));
  EXPECT_THAT(processes_.at("s1").log(), ::testing::Not(HasSubstr("metrics")));

  const ReservedPort other;
  start("s1-again", endless(),
        {{"FLOTILLA_METRICS_PORT", std::to_string(port.number() - 1)},
         {"PADDLE_PSERVER_ID", "1"},
         {"PADDLE_PSERVERS_IP_PORT_LIST",
          fmt::format("{},127.0.0.1:{}", endpoint(0), other.number())}});
  expect_exit("s1-again", 1, fmt::format("cannot serve metrics on 127.0.0.1:{}", port.number()));
}

}  // namespace
}  // namespace flotilla

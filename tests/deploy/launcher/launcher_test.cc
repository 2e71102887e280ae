#include <csignal>

#include "flotilla/runtime/os/file.h"
#include "flotilla/tests/support/process.h"

namespace flotilla {
namespace {

class Launch : public CommandTest {
 protected:
  static Arguments shell(const std::string& script) {
    Arguments command = flotilla_command("launch --server_num 2 --worker_num 2 -- sh -c");
    command.push_back(script);
    return command;
  }

  // Returns whether the process that wrote its id to this file is still alive.
  bool is_running(const std::string& name) const {
    return is_alive(std::stoi(read_file(folder_ / name)));
  }
};

TEST_F(Launch, GivesEachProcessItsRoleAndItsLog) {
  const Outcome outcome =
      Process(folder_, shell("echo $TRAINING_ROLE $PADDLE_TRAINERS_NUM id=$PADDLE_TRAINER_ID"),
              {{"PADDLE_TRAINER_ID", "9"}})
          .wait();
  EXPECT_EQ(outcome.code, 0);
  EXPECT_EQ(outcome.output, "TRAINER 2 id=0\n");
  EXPECT_EQ(read_file(folder_ / "log/workerlog.0"), "TRAINER 2 id=0\n");
  EXPECT_EQ(read_file(folder_ / "log/workerlog.1"), "TRAINER 2 id=1\n");
  EXPECT_EQ(read_file(folder_ / "log/serverlog.1"), "PSERVER 2 id=\n");
}

TEST_F(Launch, GivesEachTrainerAGpuAndServersNone) {
  folder_.write("show", "printf %s \"$FLAGS_selected_gpus/$CUDA_VISIBLE_DEVICES \"");
  const std::vector<std::tuple<std::string, std::string, std::string, std::string>> cases = {
      // Options, CUDA_VISIBLE_DEVICES, FLAGS_selected_gpus, and what each process sees.
      {"", "", "", "/ 0/ 1/ 2/ "},
      {"", "5,GPU-ab", "", "/5,GPU-ab 0/5,GPU-ab 1/5,GPU-ab 0/5,GPU-ab "},
      {"", "", "3, 1,2", "/ 3/ 1/ 2/ "},
      {"--gpus 1,0", "4,5", "7", "/4,5 1/4,5 0/4,5 1/4,5 "}};
  for (const auto& [options, visible, selected, expected] : cases) {
    const Outcome outcome =
        run("launch --worker-num 3 " + options + " sh show",
            {{"CUDA_VISIBLE_DEVICES", visible}, {"FLAGS_selected_gpus", selected}});
    std::string seen = read_file(folder_ / "log/serverlog.0");
    for (const char* rank : {"0", "1", "2"}) seen += read_file(folder_ / "log/workerlog." + rank);
    EXPECT_EQ(seen, expected);
    EXPECT_EQ(outcome.errors.find("3 trainers share 2 GPUs") != std::string::npos,
              !options.empty());
  }
}

TEST_F(Launch, TakesTheFlagsAndVariablesOfFleetsLaunchers) {
  folder_.write("show",
                "echo $PADDLE_PSERVERS_IP_PORT_LIST $PADDLE_TRAINER_ENDPOINTS $PADDLE_JOB_ID $1");
  const std::vector<std::tuple<std::string, Environment, std::string>> cases = {
      {"--server_num=2 --start_port 7000 --gloo_port 1 --run_mode ps",
       {},
       "127.0.0.1:7000,127.0.0.1:7001 127.0.0.1:7002 job --x\n"},
      {"--servers localhost:1,[::1]:2 --workers 127.0.0.1,::1 --max_restart 0",
       {},
       "localhost:1,[::1]:2 127.0.0.1:6172,[::1]:6173 job --x\n"},
      {"--endpoints 127.0.0.1:1 --worker_num 2",
       {{"FLAGS_START_PORT", "9"}},
       "127.0.0.1:1 127.0.0.1:9,127.0.0.1:10 job --x\n"},
      {"--job_id mine",
       {{"PADDLE_SERVERS_ENDPOINTS", "a:1"}, {"PADDLE_TRAINERS_ENDPOINTS", "b:2"}, {"POD_IP", "b"}},
       "a:1 b:2 mine --x\n"}};
  for (auto [options, environment, expected] : cases) {
    environment.insert({{"PADDLE_JOB_ID", "job"}, {"PADDLE_LOG_DIR", "logs"}});
    const Outcome outcome = run("launch " + options + " sh show --x", environment);
    EXPECT_EQ(outcome.output, expected) << outcome.errors;
  }
  EXPECT_TRUE(std::filesystem::exists(folder_ / "logs/workerlog.0"));
}

TEST_F(Launch, StartsOnlyThisMachinesProcessesWithNoTokenOfItsOwn) {
  folder_.write("show",
                "echo $PADDLE_TRAINER_ID $POD_IP:$PADDLE_PORT $FLOTILLA_JOB_TOKEN $PADDLE_JOB_ID");
  succeed("launch --servers 0.0.0.1:1,127.0.0.1:2 --trainers 0.0.0.1:3,127.0.0.1:4 sh show");
  EXPECT_THAT(names_in_folder(folder_ / "log"),
              ::testing::UnorderedElementsAre("serverlog.1", "workerlog.1"));
  EXPECT_EQ(read_file(folder_ / "log/serverlog.1"), "127.0.0.1:2\n");
  EXPECT_EQ(read_file(folder_ / "log/workerlog.1"), "1 127.0.0.1:4\n");
}

TEST_F(Launch, GivesTrainersTheVariablesOfTorchDistributed) {
  folder_.write("show",
                "echo $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE $MASTER_ADDR:$MASTER_PORT "
                "$GLOO_SOCKET_IFNAME");
  succeed("launch --servers 127.0.0.1:1 --trainers 0.0.0.1:2,127.0.0.1:3,127.0.0.1:4 sh show");
  EXPECT_EQ(read_file(folder_ / "log/workerlog.2"), "2/3 1/2 0.0.0.1:2 lo\n");
  EXPECT_EQ(read_file(folder_ / "log/serverlog.0"), "/ / :\n");
}

TEST_F(Launch, RefusesAClusterThatMakesNoSense) {
  for (const auto& [options, words] : std::vector<std::pair<std::string, std::string>>{
           {"--nnodes 2", "needs --master"},
           {"--nnodes 2:4", "is a range"},
           {"--master localhost", "must be host:port"},
           {"--master ::1:80", "IPv6 address in brackets"},
           {"--master etcd://localhost:1", "with no http:// or etcd://"},
           {"--rank 1", "needs --master"},
           {"--workers 2", "for a count, use --worker-num"},
           {"--with_gloo", "has no program to run"},
           {"--master localhost:1 --nnodes 2 --rank 2", "--rank must be below"},
           {"--master localhost:1 --servers localhost:2", "excludes --servers"},
           {"--server_num 0", "at least 1"},
           {"--server_num 2 --servers localhost:1", "--server-num is 2, but --servers lists 1"},
           {"--servers localhost:1,localhost:1", "twice"},
           {"--servers 0.0.0.1:1 --worker_num 2", "needs both --servers and --workers"},
           {"--servers 0.0.0.1:1 --workers 0.0.0.2", "none of --servers and --workers"},
           {"--run_mode collective", "is not ps"}})
    expect_failure(2, words, "launch " + options + " true");
  expect_failure(2, "PADDLE_NNODES: --nnodes: 'two'", "launch true", {{"PADDLE_NNODES", "two"}});
  expect_failure(2, "one of 2 tasks", "launch true", {{"SLURM_STEP_NUM_TASKS", "2"}});
}

TEST_F(Launch, TheFirstFailureEndsAllAndIsReported) {
  const Outcome outcome =
      Process(folder_,
              shell("[ \"$PADDLE_TRAINER_ID\" = 1 ] && echo the cause && exit 7; exec sleep 999"))
          .wait();
  EXPECT_EQ(outcome.code, 7);
  EXPECT_THAT(outcome.errors, HasSubstr("trainer 1 exited with status 7"));
  EXPECT_THAT(outcome.errors, HasSubstr("the cause\n"));
}

TEST_F(Launch, ATrainersFaultIsShownThoughTheServersExitFirstAndAlike) {
  const char* script = R"sh(
      [ "$TRAINING_ROLE" = PSERVER ] && echo lost a peer && touch server_left && exit 1
      [ "$PADDLE_TRAINER_ID" = 0 ] && exit 0
      until [ -e server_left ]; do :; done
      echo the cause; exit 1)sh";
  const Outcome outcome = Process(folder_, shell(script)).wait();
  EXPECT_EQ(outcome.code, 1);
  EXPECT_THAT(outcome.errors, HasSubstr("trainer 1 failed too: the cause"));
  EXPECT_THAT(outcome.errors, ::testing::Not(HasSubstr("server 1")));
}

TEST_F(Launch, RestartsAfterACrashOrALostPeerButNotAfterAnError) {
  for (const auto& [ending, starts, code] : {std::tuple{"kill -KILL $$", "0\n1\n2\n3\n", 75},
                                             {"exit 75", "0\n1\n2\n3\n", 75},
                                             {"ulimit -c 0; kill -SEGV $$", "0\n1\n2\n3\n", 1},
                                             {"ulimit -c 0; kill -ABRT $$", "0\n", 1},
                                             {"exit 1", "0\n", 1},
                                             {"exit 2", "0\n", 2}}) {
    const std::string script =
        std::string("[ \"$PADDLE_TRAINER_ID\" = 0 ] || exit 0; echo $FLOTILLA_RESTARTS; ") + ending;
    const Outcome outcome = Process(folder_, shell(script)).wait();
    EXPECT_EQ(outcome.output, starts) << ending;
    EXPECT_EQ(outcome.code, code) << ending;
  }
}

TEST_F(Launch, ACrashIsTheCauseHoweverTheOthersExit) {
  const char* script = R"sh(
      [ $FLOTILLA_RESTARTS = 1 ] && exit 0
      [ "$PADDLE_TRAINER_ID" = 1 ] && kill -KILL $$
      exit 1)sh";
  const Outcome outcome = Process(folder_, shell(script)).wait();
  EXPECT_EQ(outcome.code, 0);
  EXPECT_THAT(outcome.errors, HasSubstr("trainer 1 was ended by a signal (Killed)"));
  EXPECT_THAT(outcome.errors, ::testing::Not(HasSubstr("server 0")));
}

TEST_F(Launch, EachJobHasATokenOfItsOwn) {
  const auto token = [&] {
    const Outcome outcome = Process(folder_, shell("echo $FLOTILLA_JOB_TOKEN")).wait();
    EXPECT_EQ(read_file(folder_ / "log/serverlog.1"), outcome.output);
    return outcome.output;
  };
  const std::string first = token();
  EXPECT_EQ(first.size(), 33);
  EXPECT_NE(token(), first);
}

TEST_F(Launch, AResultThatCannotBeWrittenIsAFailure) {
  const Outcome outcome =
      Process(folder_, {"sh", "-c", "\"$0\" launch -- echo result > /dev/full", built_program()})
          .wait();
  EXPECT_EQ(outcome.code, 1);
  EXPECT_THAT(outcome.errors, HasSubstr("standard output"));
}

TEST_F(Launch, AProgramThatCannotRunIsWrongUsage) {
  expect_failure(2, "cannot run './absent'", "launch -- ./absent");
  folder_.write("mine", "");
  expect_failure(2, "for the one in this folder, write './mine'", "launch mine");
  expect_failure(2, "--server-num needs a value", "launch --server-num");
  succeed("launch --log_level INFO true");
  expect_failure(2, "has no program to run", "launch --worker-num 2");
}

TEST_F(Launch, NoProcessOutlivesTheLauncher) {
  for (const auto& [signal, code] :
       {std::pair{SIGTERM, 75}, {SIGINT, 130}, {SIGHUP, 129}, {SIGKILL, 137}}) {
    // The processes that a wrapper script starts must end too.
    const char* script = "sleep 999 & echo $! > pid$PADDLE_TRAINER_ID; echo ready >&2; wait";
    Arguments command = shell(script);
    command.insert(command.begin(), {"env", "--default-signal"});
    Process launcher(folder_, command);
    launcher.wait_for_log("ready");
    ASSERT_TRUE(is_running("pid0"));
    launcher.signal(signal);
    EXPECT_EQ(launcher.wait().code, code);
    wait_until("the trainer's end", [&] { return !is_running("pid0"); });
  }
}

}  // namespace
}  // namespace flotilla

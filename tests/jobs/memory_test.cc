// The peak memory of a job's processes, as GNU time reports it.
#include <csignal>
#include <fstream>

#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/tests/support/by_hand.h"

namespace flotilla {
namespace {

class PeakMemory : public CommandTest {
 protected:
  void SetUp() override {
    if (kIsSanitized) GTEST_SKIP() << "AddressSanitizer holds on to freed memory";
  }

  double peak_of(const std::string& role, const std::string& options) const {
    // A job that overwrites another checks its rows first, which takes some megabytes more.
    std::filesystem::remove_all(folder_ / "out");
    Arguments command = flotilla_command("launch --server-num 1 --worker-num 1 -- sh -c");
    command.push_back("exec time -f %M -o $TRAINING_ROLE \"$0\" train --holdout 0 --output out " +
                      options);
    command.push_back(built_program());
    const Outcome outcome = Process(folder_, command).wait();
    EXPECT_EQ(outcome.code, 0) << outcome.errors;
    return std::stod(read_file(folder_ / role));
  }
};

TEST_F(PeakMemory, ATrainersDoesNotGrowWithTheRows) {
  // With fewer, the job may end before the threads that help to parse have filled their queue.
  succeed("generate --rows 120000 --output few");
  const std::string rows = read_file(folder_ / "few");
  std::string repeated;
  for (int copy = 0; copy < 6; ++copy) repeated += rows;
  folder_.write("many", repeated);
  const std::string options = "--format criteo --model lr --data ";
  EXPECT_LT(peak_of("TRAINER", options + "many"), 1.1 * peak_of("TRAINER", options + "few"));
}

TEST_F(PeakMemory, AServersStaysFlatUnderARowCap) {
  const auto peak_after = [&](int64_t new_ids, const std::string& limits) {
    std::string text;
    for (int64_t id = 0; id < new_ids;) {
      text += id % 40 == 0 ? "1" : "0";
      for (const int64_t end = id + 20; id < end; ++id) text += fmt::format(" {}:1", id);
      text += '\n';
    }
    folder_.write("rows", text);
    return peak_of("PSERVER", "--data rows --format libsvm --model lr " + limits);
  };
  for (const char* limits : {"--max-rows 50000", "--max-rows 50000 --min-count 2"})
    EXPECT_LT(peak_after(3'000'000, limits), 1.1 * peak_after(300'000, limits)) << limits;
  EXPECT_GT(peak_after(3'000'000, ""), 2 * peak_after(300'000, ""));
}

// Five sixths of these processes' memory is pages of libraries, whose number changes by megabytes
// with the state of the page cache. So this test samples what each has allocated itself.
TEST_F(PeakMemory, IsFlatOver100000Steps) {
  folder_.write("rows", libsvm_rows(5000));
  const auto late_kilobytes = [&](int epochs) {
    std::filesystem::remove_all(folder_ / "out");
    Arguments command = flotilla_command("launch --server-num 1 --worker-num 1 -- sh -c");
    command.push_back(fmt::format(
        "\"$0\" train --holdout 0 --output out --data rows --format libsvm --model dnn "
        "--hidden 8 --batch-size 1 --checkpoint-every 2000 --epochs {} & "
        "while grep RssAnon /proc/$!/status; do sleep 0.05; done >$TRAINING_ROLE; wait $!",
        epochs));
    command.push_back(built_program());
    const Outcome outcome = Process(folder_, command).wait();
    EXPECT_EQ(outcome.code, 0) << outcome.errors;
    std::map<std::string, double> late;
    for (const char* role : {"PSERVER", "TRAINER"}) {
      std::vector<double> samples;
      std::ifstream lines(folder_ / role);
      for (std::string name, size, unit; lines >> name >> size >> unit;)
        samples.push_back(std::stod(size));
      late[role] = samples.at(samples.size() * 3 / 4);
    }
    return late;
  };
  const std::map<std::string, double> early = late_kilobytes(2);
  for (const auto& [role, kilobytes] : late_kilobytes(20))
    EXPECT_LT(kilobytes, early.at(role) + 1200) << role;
}

TEST_F(PeakMemory, SavingAddsUnderATenthOfWhatIsSaved) {
  std::string text;
  for (int64_t id = 0; id < 500'000;) {
    text += id % 40 == 0 ? "1" : "0";
    for (const int64_t end = id + 20; id < end; ++id) text += fmt::format(" {}:1", id);
    text += '\n';
  }
  folder_.write("rows", text);
  const std::string options = "--data rows --format libsvm --model fm --min-count 1 ";
  const double without = peak_of("PSERVER", options + "--no-checkpoints");
  const double with = peak_of("PSERVER", options);
  const double saved = static_cast<double>(std::filesystem::file_size(
                           folder_ / "out/checkpoints/checkpoint-000001/part-0.flotilla")) /
                       1024;
  EXPECT_GT(saved, 50'000);
  EXPECT_LT(with - without, 0.1 * saved);
}

class SlowServer : public ByHand, public ::testing::WithParamInterface<const char*> {
 protected:
  double peak_so_far(const std::string& name) const {
    const std::string status = read_file(fmt::format("/proc/{}/status", processes_.at(name).id()));
    return std::stod(status.substr(status.find("VmHWM:") + 6));
  }
};

// Unchecked, the trainers would queue hundreds of megabytes a second.
TEST_P(SlowServer, HoldsItsTrainersBackInBoundedMemory) {
  if (kIsSanitized) GTEST_SKIP() << "AddressSanitizer holds on to freed memory";
  model_ = "dnn --hidden 512,512 --batch-size 4";
  start_all(endless(GetParam()));
  processes_.at("t0").wait_for_log("epoch 2 of");
  std::map<std::string, double> before;
  for (const auto& [name, process] : processes_) before[name] = peak_so_far(name);
  processes_.at("s1").signal(SIGSTOP);
  processes_.at("t1").wait_for_log("warning: waiting for");
  processes_.at("s1").signal(SIGCONT);
  processes_.at("t0").wait_for_log("epoch 5 of");
  for (const auto& [name, peak] : before) EXPECT_LT(peak_so_far(name), peak + 16'000) << name;
}

INSTANTIATE_TEST_SUITE_P(Modes, SlowServer,
                         ::testing::Values("--mode async", "--mode geo --geo-steps 1"));

using LargeJob = CommandTest;

TEST_F(LargeJob, ADenseParameterMayPass2GiB) {
  if (!environment("FLOTILLA_TEST_LARGE"))
    GTEST_SKIP() << "set FLOTILLA_TEST_LARGE; it needs 16 GB";
  folder_.write("rows", libsvm_rows(16));
  const std::string job =
      "train --holdout 0 --data rows --format libsvm --model dnn --hidden 23200,23200 --optimizer "
      "sgd "
      "--min-count 1 --batch-size 8 --keep-checkpoints 1 --output out ";
  succeed(job + "--server-num 1");
  EXPECT_GT(std::filesystem::file_size(folder_ / "out/model/model.flotilla"), uint64_t{2} << 30);
  const std::string first = succeed("predict --model-dir out --data rows");
  const Outcome second = run(job + "--server-num 2 --epochs 2");
  EXPECT_EQ(second.code, 0);
  EXPECT_THAT(second.errors, HasSubstr("after step 2"));
  EXPECT_NE(succeed("predict --model-dir out --data rows"), first);
}

}  // namespace
}  // namespace flotilla

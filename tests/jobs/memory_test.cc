// The peak memory of a job's processes, as GNU time reports it.
#include "flotilla/runtime/fail.h"
#include "flotilla/tests/support/process.h"

namespace flotilla {
namespace {

class PeakMemory : public CommandTest {
 protected:
  void SetUp() override {
    if (kIsSanitized) GTEST_SKIP() << "AddressSanitizer holds on to freed memory";
  }

  double peak_of(const std::string& role, const std::string& options) const {
    Arguments command = flotilla_command("launch --server-num 1 --worker-num 1 -- sh -c");
    command.push_back("exec time -f %M -o $TRAINING_ROLE \"$0\" train --output out --overwrite " +
                      options);
    command.emplace_back(kFlotilla);
    const Outcome outcome = Process(folder_, command).wait();
    EXPECT_EQ(outcome.code, 0) << outcome.errors;
    return std::stod(read_file(folder_ / role));
  }
};

TEST_F(PeakMemory, ATrainersDoesNotGrowWithTheRows) {
  succeed("generate --rows 30000 --output few");
  const std::string rows = read_file(folder_ / "few");
  std::string repeated;
  for (int copy = 0; copy < 10; ++copy) repeated += rows;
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

}  // namespace
}  // namespace flotilla

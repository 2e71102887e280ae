#include <sstream>

#include "flotilla/tests/support/process.h"

namespace flotilla {
namespace {

class Examples : public CommandTest {
 protected:
  // With no servers it runs alone.
  std::string output_of(const std::string& example, int servers, int trainers = 2,
                        const Arguments& arguments = {}) const {
    Arguments command;
    if (servers != 0) {
      command = flotilla_command("launch --server_num " + std::to_string(servers) +
                                 " --worker_num " + std::to_string(trainers) + " --");
    }
    command.push_back(built_program(example));
    command.insert(command.end(), arguments.begin(), arguments.end());
    const Outcome outcome = Process(folder_, command, {{"CPU_NUM", "2"}}).wait();
    EXPECT_EQ(outcome.code, 0) << outcome.errors;
    return outcome.output;
  }

  // What follows the colon on each line.
  static Numbers figures(const std::string& output) {
    Numbers found;
    std::istringstream lines(output);
    for (std::string line; std::getline(lines, line);)
      found.push_back(std::stod(line.substr(line.find(':') + 1)));
    return found;
  }
};

TEST_F(Examples, TheClickModelLearnsAloneAndAsACluster) {
  for (const int servers : {0, 2}) {
    EXPECT_THAT(output_of("click_model", servers),
                ::testing::MatchesRegex("right on (99[0-9]|1000) of 1000 new examples\n"));
  }
}

TEST_F(Examples, TwoTasksGiveInAClusterWhatTheyGiveAlone) {
  const Numbers alone = figures(output_of("two_tasks", 0));
  EXPECT_THAT(alone, ElementsAre(::testing::Lt(0.2), ::testing::Lt(0.1)));
  EXPECT_THAT(figures(output_of("two_tasks", 2, 2)), Pointwise(DoubleNear(1e-10), alone));
  EXPECT_THAT(figures(output_of("two_tasks", 3, 5)), Pointwise(DoubleNear(1e-10), alone));
}

TEST_F(Examples, TheRegressionFitsAndGoesOnFromWhatItSaved) {
  for (const int servers : {0, 2}) {
    const Numbers first = figures(output_of("regression", servers));
    ASSERT_THAT(first, ElementsAre(::testing::Gt(0.5), ::testing::Lt(0.03)));
    EXPECT_THAT(figures(output_of("regression", servers * 2, 2, {"regression-state"})),
                ElementsAre(first[1], ::testing::Lt(first[1])));
  }
}

TEST_F(Examples, AModelOfOnesOwnTrainsFromFilesAndScoresRawRows) {
  std::string text = "user,item,label\n";
  for (int row = 0; row < 500; ++row) text += "a,x,1\na,y,0\nb,x,0\nb,y,1\n";
  folder_.write("rows", text);
  for (const int servers : {0, 2}) {
    EXPECT_THAT(figures(output_of("from_files", servers, 2, {"rows", "a,x", "b,x"})),
                Pointwise(DoubleNear(0.02), {1, 0}));
  }
  EXPECT_GT(std::stod(succeed("predict --model-dir model --data rows")), 0.98);
}

TEST_F(Examples, TheCustomOpIgnoresOutliers) {
  for (const int servers : {0, 2}) {
    EXPECT_THAT(figures(output_of("custom_op", servers)), Pointwise(DoubleNear(0.05), {3, 1}));
  }
}

}  // namespace
}  // namespace flotilla

// Training as a library call, compared with the command.
#include <future>

#include "flotilla/pserver/net/address/reserved_port.h"
#include "flotilla/tests/support/process.h"

namespace flotilla {
namespace {

class TrainCall : public CommandTest {
 protected:
  TrainCall() {
    folder_.write("rows", libsvm_rows(200));
    folder_.write("held-out", libsvm_rows(50, 1));
  }

  // The command's counterpart of these options is `command_`.
  job::TrainOptions options_for(const std::string& output) const {
    return {.data = {{folder_ / "rows"}},
            .eval_data = {{folder_ / "held-out"}},
            .schema = {.format = "libsvm"},
            .model = {.name = "deepfm", .embedding_dim = 2, .hidden = {3}, .min_count = 1},
            .batch_size = 20,
            .epochs = 2,
            .holdout = 0,
            .output = folder_ / output};
  }

  std::string model_in(const std::string& output) const {
    std::string bytes = read_file(folder_ / (output + "/model/model.flotilla"));
    EXPECT_FALSE(bytes.empty()) << output;
    return bytes;
  }

  const std::string command_ =
      "train --holdout 0 --data rows --eval-data held-out --format libsvm --model deepfm "
      "--embedding-dim 2 "
      "--hidden 3 --min-count 1 --batch-size 20 --epochs 2 ";
};

TEST_F(TrainCall, GivesTheCommandsModelAndPrintsNoResult) {
  succeed(command_ + "--output command");
  const FreshDefaults defaults;
  for (const char* output : {"first", "second"}) {
    ::testing::internal::CaptureStdout();
    const job::TrainSummary summary = job::train(options_for(output));
    EXPECT_EQ(::testing::internal::GetCapturedStdout(), "");
    EXPECT_TRUE(model_in(output) == model_in("command"));
    EXPECT_EQ(summary.examples, 400);
    EXPECT_EQ(summary.model_epoch, 2);
    EXPECT_EQ(summary.restarts, 0);
    EXPECT_EQ(summary.eval.value_or(job::Metrics()).rows, 50);
    EXPECT_EQ(job::to_json(summary), read_file(folder_.path() / output / "summary.json"));
  }
  EXPECT_EQ(default_main_program().to_string(), Program().to_string());
}

TEST_F(TrainCall, ReportsProgressAndEpochs) {
  using Event = job::Progress::Event;
  std::vector<job::Progress> reports;
  std::vector<job::EpochSummary> epochs;
  int ready_calls = 0;
  const job::TrainSummary summary =
      job::train(options_for("out"),
                 {.on_ready = [&] { ++ready_calls; },
                  .on_progress = [&](const job::Progress& now) { reports.push_back(now); },
                  .on_epoch = [&](const job::EpochSummary& epoch) { epochs.push_back(epoch); }});
  EXPECT_EQ(ready_calls, 1);
  ASSERT_FALSE(reports.empty());
  EXPECT_EQ(reports.front().event, Event::kBaseline);
  EXPECT_EQ(std::ranges::count(reports, Event::kStep, &job::Progress::event), 20);
  EXPECT_EQ(std::ranges::count(reports, Event::kPassEnd, &job::Progress::event), 2);
  EXPECT_EQ(reports.back().event, Event::kJobEnd);
  EXPECT_EQ(reports.back().done.examples, 400);
  EXPECT_EQ(reports.back().total_examples, 400);
  ASSERT_EQ(epochs.size(), 2);
  EXPECT_EQ(epochs.back().epoch, 2);
  EXPECT_TRUE(epochs.back().eval == summary.eval);
}

TEST_F(TrainCall, ACancelledJobResumesToTheSameModel) {
  job::train(options_for("whole"));
  std::stop_source stop;
  const auto stop_in_second_epoch = [&](const job::Progress& now) {
    if (now.done.examples >= 260) stop.request_stop();
  };
  EXPECT_FAILS(kCancelled, "",
               job::train(options_for("out"),
                          {.stop = stop.get_token(), .on_progress = stop_in_second_epoch}));
  EXPECT_FALSE(std::filesystem::exists(folder_ / "out/summary.json"));

  std::vector<int64_t> epochs;
  const job::TrainSummary summary =
      job::train(options_for("out"),
                 {.on_epoch = [&](const job::EpochSummary& one) { epochs.push_back(one.epoch); }});
  EXPECT_THAT(epochs, ElementsAre(2));
  EXPECT_EQ(summary.examples, 400);
  EXPECT_EQ(summary.restarts, 1);
  EXPECT_TRUE(model_in("out") == model_in("whole"));
}

TEST_F(TrainCall, AFinishedJobIsNotTrainedAgain) {
  const job::TrainSummary first = job::train(options_for("out"));
  const job::TrainSummary again =
      job::train(options_for("out"), {.on_progress = [](const job::Progress&) { ADD_FAILURE(); }});
  EXPECT_EQ(again.train_seconds, first.train_seconds);
  EXPECT_EQ(again.tables, first.tables);
}

TEST_F(TrainCall, ContinuesAnEarlierJobAsTheCommandDoes) {
  job::train(options_for("monday"));
  job::TrainOptions options = job::options_to_continue(folder_ / "monday");
  EXPECT_EQ(options.model.name, "deepfm");
  EXPECT_EQ(options.batch_size, 20);
  options.data = {{folder_ / "held-out"}};
  options.seed = 5;
  options.output = folder_ / "tuesday";
  job::train(options);
  succeed("train --holdout 0 --init-from monday --data held-out --seed 5 --output command");
  EXPECT_TRUE(model_in("tuesday") == model_in("command"));

  options.model.hidden = {4};
  EXPECT_FAILS(kConfiguration, "where --hidden is [3]", job::train(options));
}

TEST_F(TrainCall, TakesTheRoleOfItsFleet) {
  const ReservedPort port;
  const auto run_as = [&](Role role) {
    job::TrainOptions options = options_for("out");
    options.strategy.timeout_seconds = 60;
    Fleet fleet;
    fleet.init(
        UserDefinedRoleMaker({.role = role,
                              .worker_num = 1,
                              .server_endpoints = {"127.0.0.1:" + std::to_string(port.number())}}));
    return job::train(options, fleet);
  };
  auto server = std::async(std::launch::async, run_as, Role::kServer);
  EXPECT_TRUE(run_as(Role::kWorker).has_value());
  EXPECT_FALSE(server.get().has_value());
  succeed(command_ + "--server-num 1 --worker-num 1 --output command");
  EXPECT_TRUE(model_in("out") == model_in("command"));
}

TEST_F(TrainCall, RefusesBadOptionsBeforeItWritesAnything) {
  using Options = job::TrainOptions;
  const auto expect_refused = [&](const char* words, void (*change)(Options&)) {
    Options options = options_for("out");
    change(options);
    EXPECT_FAILS(kConfiguration, words, job::train(options));
  };
  expect_refused("--data is required", [](Options& options) { options.data = {}; });
  expect_refused("--output is required", [](Options& options) { options.output = ""; });
  expect_refused("--model: 'svm' is not", [](Options& options) { options.model.name = "svm"; });
  expect_refused("--optimizer: 'x' is not", [](Options& options) { options.optimizer = "x"; });
  expect_refused("--batch-size is 0", [](Options& options) { options.batch_size = 0; });
  expect_refused("--epochs is -1", [](Options& options) { options.epochs = -1; });
  expect_refused("--l2 is nan", [](Options& options) { options.l2 = NAN; });
  expect_refused("--gpus needs", [](Options& options) { options.gpus = {0}; });
  EXPECT_FALSE(std::filesystem::exists(folder_ / "out"));
}

}  // namespace
}  // namespace flotilla

// Options, configuration files and the output folder, in one process.
#include "flotilla/fleet/job/output/output_folder.h"
#include "flotilla/pserver/checkpoint/files.h"
#include "flotilla/tests/support/json.h"
#include "flotilla/tests/support/process.h"

namespace flotilla {
namespace {

class CommandLine : public CommandTest {
 protected:
  CommandLine() { folder_.write("rows", libsvm_rows(100)); }

  std::string model_bytes() const { return read_file(folder_ / "out/model/model.flotilla"); }

  const std::string train_ =
      "train --holdout 0 --data rows --format libsvm --model lr --output out ";
};

TEST_F(CommandLine, EveryCommandHasHelpWithAnExample) {
  for (const std::string command :
       {"train", "predict", "evaluate", "launch", "generate", "inspect"}) {
    EXPECT_THAT(succeed("--help"), HasSubstr(command));
    EXPECT_THAT(succeed(command + " --help"), HasSubstr("Example:\n  flotilla " + command));
  }
}

TEST_F(CommandLine, WrongUsageNamesTheOptionAndExitsWith2) {
  expect_failure(2, "no command 'trian'", "trian");
  expect_failure(2, "--format is required", "train --data rows");
  expect_failure(2, "'--fromat' is not an option", "train --data rows --fromat libsvm");
  expect_failure(2, "--model: 'svm' is not one of lr, fm, dnn, wide-deep, deepfm",
                 train_ + "--model svm");
  expect_failure(2, "--epochs: '0' is not a whole number from 1", train_ + "--epochs 0");
  expect_failure(2, "--learning-rate: 'nan'", train_ + "--learning-rate nan");
  expect_failure(2, "--hidden: 'x'", train_ + "--hidden 4,x");
  expect_failure(2, "--epochs needs a value", train_ + "--epochs");
  expect_failure(2, "--worker-num needs a value", train_ + "--trainer_num=");
  expect_failure(2, "--weight needs a value", train_ + "--weight= --epochs=2");
  expect_failure(2, "--log-level", train_ + "--log-level loud");
  expect_failure(2, "no file at 'absent'", train_ + "--eval-data absent --server-num 1");
  expect_failure(2, "holds no model", "predict --model-dir absent --data rows");
  expect_failure(2, "inside the data folder", train_ + "--eval-data .");
  expect_failure(2, "TRAINING_ROLE is 'boss'", train_, {{"TRAINING_ROLE", "boss"}});
  expect_failure(2, "one of 4 tasks", train_, {{"OMPI_COMM_WORLD_SIZE", "4"}});
}

TEST_F(CommandLine, AConfigFileFillsInWhatTheCommandLineLeavesOut) {
  folder_.write(
      "job.toml",
      "\xEF\xBB\xBF"
      "data = [\r\n 'rows', # one file\r\n]\r\nformat = 'libsvm'\r\nmodel = 'dnn'\r\nepochs = 9\r\n"
      "hidden = [4, 3]\r\nlearning_rate = 0.25\r\nno-shuffle = true\r\noutput = 'out'\r\n");
  EXPECT_EQ(Json::parse(succeed(
                "train --holdout 0 --epochs 2 --config job.toml --batch_size=7"))["examples"],
            200);
  const Json job = Json::parse(read_file(folder_ / "out/job.json"));
  EXPECT_EQ(job["hidden"], Json({4, 3}));
  EXPECT_EQ(job["learning_rate"], 0.25);
  EXPECT_EQ(job["batch_size"], 7);
  EXPECT_EQ(job["shuffle"], false);
}

TEST_F(CommandLine, ABadConfigFileIsNamedWithTheLine) {
  for (const auto& [text, message] :
       std::map<std::string, std::string>{{"epoch = 2", "there is no option 'epoch'"},
                                          {"epochs = 0", "--epochs: '0'"},
                                          {"epochs = [1, 2]", "--epochs takes one value"},
                                          {"optimizer = adam", "this is not TOML"},
                                          {"[train]", "'train' must be text"}}) {
    folder_.write("job.toml", "seed = 1\n" + text);
    expect_failure(2, "job.toml, line 2: " + message, train_ + "--config job.toml");
  }
}

TEST_F(CommandLine, PrintProgramsShowsEveryRoleAndTrainsNothing) {
  const std::string text =
      succeed("train --print-programs --format criteo --model dnn --server-num 2");
  for (const char* words : {"# Trainer, main program", "distributed_lookup_table(", "send(",
                            "# Server 1, main program", "adagrad(", "fc_0.w_0.block1"}) {
    EXPECT_THAT(text, HasSubstr(words));
  }
  succeed(train_ + "--print-programs");
  EXPECT_FALSE(std::filesystem::exists(folder_ / "out"));
}

TEST_F(CommandLine, TraceShowsEachOpAsItRuns) {
  EXPECT_THAT(run(train_ + "--log-level trace").errors, HasSubstr("sequence_pool(X="));
  EXPECT_EQ(run(train_ + "--overwrite --log-level error").errors, "");
}

TEST_F(CommandLine, AUsedFolderKeepsItsJob) {
  const std::string summary = succeed(train_);
  const std::string model = model_bytes();
  EXPECT_EQ(succeed(train_), summary);
  EXPECT_EQ(succeed(train_ + "--server-num 2"), summary);
  expect_failure(2, "seed 0 instead of 1", train_ + "--seed 1");
  folder_.write("rows", libsvm_rows(100) + "1 oops\n");
  expect_failure(2, "other data", train_);
  expect_failure(1, "rows, line 101", train_ + "--overwrite");
  EXPECT_EQ(model_bytes(), model);
  EXPECT_EQ(read_file(folder_ / "out/summary.json"), summary);

  folder_.write("rows", libsvm_rows(100));
  EXPECT_EQ(Json::parse(succeed(train_ + "--epochs 3"))["examples"], 300);
  expect_failure(2, "epochs 3 instead of 1", train_);
  succeed(train_ + "--overwrite");
  EXPECT_EQ(model_bytes(), model);
}

TEST_F(CommandLine, AFinishedJobScoresNewDataAndReplacesALostModel) {
  succeed(train_ + "--eval-data rows");
  const std::string model = model_bytes();
  folder_.write("other", libsvm_rows(30, 1));
  EXPECT_EQ(Json::parse(succeed(train_ + "--eval-data other"))["eval"]["rows"], 30);
  std::filesystem::remove(folder_ / "out/model/model.flotilla");
  succeed(train_);
  EXPECT_EQ(model_bytes(), model);
}

TEST_F(CommandLine, AFailedSaveLeavesTheOldJobFinished) {
  const std::string summary = succeed(train_);
  const Outcome outcome =
      Process(folder_, {"sh", "-c",
                        "trap '' XFSZ; ulimit -f 2; exec \"$0\" " + train_ + "--seed 9 --overwrite",
                        built_program()})
          .wait();
  EXPECT_THAT(outcome.errors, HasSubstr("cannot write"));
  EXPECT_EQ(succeed(train_), summary);
}

TEST_F(CommandLine, AFolderInUseIsRefused) {
  job::OutputFolder holder(folder_ / "out");
  holder.claim();
  expect_failure(2, "another job is using 'out'", train_ + "--overwrite");
}

TEST_F(CommandLine, TrainingThatCannotGiveAModelSavesNone) {
  folder_.write("bad", "label id:value\n");
  expect_failure(1, "bad, line 1", train_ + "--eval-data bad");
  folder_.write("bad", "");
  expect_failure(1, "--eval-data have no rows", train_ + "--eval-data bad");
  folder_.write("rows", "\n");
  expect_failure(1, "have no rows", train_);
  // Each step multiplies the weights by 1e12, so the fourth makes them overflow.
  folder_.write("rows", "1 1:1\n0 1:1\n1 1:1\n0 1:1\n");
  const std::string wild = train_ + "--optimizer sgd --learning-rate 1e6 --l2 1e6 --batch-size 1 ";
  expect_failure(1, "became NaN at step 5", wild + "--epochs 3 --no-checkpoints");
  // The first epoch's checkpoint is written beside the fifth step, so either may fail first.
  expect_failure(1, "; lower the learning rate", wild + "--epochs 3");
  EXPECT_THAT(checkpoints_in(folder_ / "out/checkpoints"), ::testing::IsEmpty());
  expect_failure(1, "training diverged", wild + "--overwrite");
  EXPECT_EQ(model_bytes(), "");
}

TEST_F(CommandLine, GenerateFollowsItsSeed) {
  const Json made = Json::parse(succeed("generate --rows 2000 --output a"));
  succeed("generate --rows 2000 --output b");
  succeed("generate --rows 2000 --output c --seed 1");
  const std::string text = read_file(folder_ / "a");
  EXPECT_EQ(std::ranges::count(text, '\n'), 2000);
  EXPECT_TRUE(text == read_file(folder_ / "b"));
  EXPECT_FALSE(text == read_file(folder_ / "c"));
  EXPECT_NEAR(made["best_auc"].get<double>(), 0.83, 0.04);
}

}  // namespace
}  // namespace flotilla

// A job never destroys work before it has something better, and never passes old work off as its
// own.
#include <csignal>
#include <fstream>

#include "flotilla/pserver/checkpoint/files.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/tests/support/data.h"
#include "flotilla/tests/support/json.h"
#include "flotilla/tests/support/process.h"

namespace flotilla {
namespace {

namespace fs = std::filesystem;
using ::testing::Not;

class StoredWork : public CommandTest {
 protected:
  StoredWork() {
    folder_.write("rows", libsvm_rows(600));
    folder_.write("held-out", libsvm_rows(200, 1));
  }

  static std::string job(const std::string& more) {
    return "train --holdout 0 --format libsvm --model lr --batch-size 16 --output out " + more;
  }

  // Returns the contents of every file under the path, by name.
  std::map<std::string, std::string> files_in(const std::string& path) const {
    std::map<std::string, std::string> files;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder_ / path))
      files[entry.path()] = entry.is_regular_file() ? read_file(entry.path()) : "";
    return files;
  }

  std::string model() const { return read_file(folder_ / "out/model/model.flotilla"); }

  Outcome run_piped(const std::string& command, const std::string& words) const {
    Arguments arguments = flotilla_command(words);
    arguments.insert(arguments.end(), {"--pipe-command", command});
    return Process(folder_, arguments).wait();
  }

  // The labels of these held-out rows are reversed, so every epoch does worse than the one before.
  std::string job_whose_first_epoch_is_best(int epochs) const {
    std::string text;
    for (const std::string& row : lines_in(libsvm_rows(200, 1)))
      text += (row.starts_with('1') ? "0" : "1") + row.substr(row.find(' ')) + "\n";
    folder_.write("reversed", text);
    return job(
        fmt::format("--data rows --eval-data reversed --loss squared --learning-rate 0.005 "
                    "--keep-best --epochs {}",
                    epochs));
  }

  static constexpr const char* kNotice = "The last run in this folder has not finished";
};

TEST_F(StoredWork, ANewerReleasesCheckpointIsRefusedAndNothingIsTouched) {
  succeed(job("--data rows --checkpoint-every 10"));
  const fs::path checkpoints = folder_.path() / "out/checkpoints";
  const fs::path newest = checkpoint_path(checkpoints, checkpoints_in(checkpoints).front());
  for (const fs::path& file : {newest / kManifestFile, part_path(newest, 0)}) {
    const std::string whole = read_file(file);
    std::fstream(file).seekp(8).put(9);  // This is the format's version.
    const auto before = files_in("out");
    for (const char* more : {"", "--overwrite", "--server-num 1"}) {
      expect_failure(2, "a newer release of Flotilla wrote it",
                     job("--data rows --epochs 2 ") + more);
      EXPECT_TRUE(files_in("out") == before) << more;
    }
    std::ofstream(file) << whole;
  }
}

TEST_F(StoredWork, AnOverwriteThatFailsLeavesTheOldJobWholeAndMarksItsReport) {
  succeed(job("--data rows"));
  folder_.write("bad", libsvm_rows(600) + "1 x:y\n");
  const std::string old_model = model();
  const auto checkpoints = files_in("out/checkpoints/checkpoint-000001");
  const std::string history = read_file(folder_ / "out/metrics.jsonl");
  for (const char* more : {"--data bad", "--data bad --server-num 2", "--data bad --no-checkpoints",
                           "--data rows --positive nope", "--data rows --pipe-command false",
                           "--data bad --no-shuffle --checkpoint-every 1",
                           "--data rows --positive nope --checkpoint-every 1 --server-num 1"}) {
    EXPECT_NE(run(job("--overwrite ") + more).code, 0) << more;
    ASSERT_TRUE(fs::exists(folder_ / "out/checkpoints/checkpoint-000001")) << more;
    EXPECT_TRUE(files_in("out/checkpoints/checkpoint-000001") == checkpoints) << more;
    EXPECT_TRUE(model() == old_model);
    EXPECT_EQ(read_file(folder_ / "out/metrics.jsonl"), history);
    EXPECT_THAT(read_file(folder_ / "out/report.html"), HasSubstr(kNotice));
  }
  EXPECT_THAT(run(job("--data rows --epochs 2")).errors, HasSubstr("resuming from"));
  EXPECT_THAT(read_file(folder_ / "out/report.html"), Not(HasSubstr(kNotice)));
}

TEST_F(StoredWork, ARequeuedOverwriteResumesAndAFinishedOneTrainsAgain) {
  for (const std::string shape : {"", " --server-num 1"}) {
    succeed(job("--data held-out --overwrite"));
    const std::string requeued = job("--data rows --overwrite --epochs 1000000") + shape;
    for (const bool is_requeued : {false, true}) {
      Process process(folder_, flotilla_command(requeued));
      process.wait_for_log(" of 1000000");
      process.signal(SIGTERM);
      const Outcome outcome = process.wait();
      EXPECT_EQ(outcome.code, 75);
      EXPECT_EQ(outcome.errors.find("resuming from") != std::string::npos, is_requeued)
          << outcome.errors;
    }
    for (int round = 0; round < 2; ++round)
      EXPECT_THAT(run(job("--data rows --overwrite") + shape).errors, HasSubstr("epoch 1 of 1"));
    EXPECT_EQ(checkpoints_in(folder_ / "out/checkpoints").size(), 1);
  }
}

TEST_F(StoredWork, TheBestModelIsScoredAgainOnOtherHeldOutRows) {
  folder_.write("easy", "1 1:1\n0 9:1\n1 1:1 2:1\n");
  const std::string longer =
      "--data rows --eval-data held-out --keep-best --loss squared --epochs 3";
  const Json expected = Json::parse(succeed(job(longer)));
  const std::string expected_model = model();
  for (const char* first : {"easy", "rows"}) {
    fs::remove_all(folder_ / "out");
    succeed(job("--data rows --keep-best --loss squared --eval-data ") + first);
    const Json summary = Json::parse(succeed(job(longer)));
    EXPECT_EQ(summary["model_epoch"], expected["model_epoch"]);
    EXPECT_NEAR(summary["eval"]["rmse"], expected["eval"]["rmse"], 1e-6);
    EXPECT_TRUE(model() == expected_model);
  }
  for (const char* epochs : {"3", "4"}) {
    expect_failure(
        2, "chosen on other --eval-data",
        job("--data rows --keep-best --loss squared --eval-data easy --epochs ") + epochs);
  }
}

TEST_F(StoredWork, TheBestModelOutlastsTheLossOfEitherOfItsFiles) {
  const std::string command = job_whose_first_epoch_is_best(3);
  ASSERT_EQ(Json::parse(succeed(command))["model_epoch"], 1);
  const std::string best = model();
  for (const char* lost : {"out/model", "out/state"}) {
    fs::remove_all(folder_ / lost);
    EXPECT_EQ(Json::parse(succeed(command))["model_epoch"], 1) << lost;
    EXPECT_TRUE(model() == best) << lost;
  }
}

TEST_F(StoredWork, AFileThatChangesDuringTheRunEndsIt) {
  const std::string rows = read_file(folder_ / "rows");
  std::string edited = rows;
  edited[0] = edited[0] == '1' ? '0' : '1';
  for (const bool keeps_its_time : {false, true}) {
    fs::remove_all(folder_ / "out");
    folder_.write("rows", rows);
    Process process(folder_, flotilla_command(job("--data rows --epochs 1000000")));
    // A file that has only been touched is still the same.
    process.wait_for_log("epoch 1 of");
    fs::last_write_time(folder_ / "rows", fs::file_time_type::clock::now());
    const std::string log = process.log();
    const int64_t epoch = std::stoll(log.substr(log.rfind("epoch ") + 6));
    process.wait_for_log(fmt::format("epoch {} of", epoch + 3));
    folder_.write("new", edited);
    if (keeps_its_time) fs::last_write_time(folder_ / "new", fs::last_write_time(folder_ / "rows"));
    fs::rename(folder_ / "new", folder_ / "rows");
    const Outcome outcome = process.wait();
    EXPECT_EQ(outcome.code, 1);
    EXPECT_THAT(outcome.errors, HasSubstr("'rows' changed while it was being read"));
  }
}

TEST_F(StoredWork, AnEditAnywhereInALargeFileMakesAnotherJob) {
  // The label lies between the samples that a file of this size gets in job.json's "data".
  constexpr size_t kLabelOffset = 66 << 10;
  std::ofstream file(folder_ / "large");
  file << std::string(kLabelOffset - 1, ' ') << "\n1 3:1\n" << libsvm_rows(50);
  const std::string blank_line = std::string(1 << 20, ' ') + "\n";
  for (int mebibyte = 0; mebibyte < 280; ++mebibyte) file << blank_line;
  file.flush();
  succeed(job("--data large --no-shuffle"));
  file.seekp(kLabelOffset).put('0').flush();
  expect_failure(2, "holds a different job, with other data", job("--data large --no-shuffle"));
}

TEST_F(StoredWork, WhatAPipeCommandPrintsIsPartOfTheJob) {
  const std::string command = job("--data store://bucket/rows");
  EXPECT_EQ(run_piped("cat rows", command).code, 0);
  EXPECT_THAT(run_piped("cat rows", command).errors, HasSubstr("already finished"));
  folder_.write("rows", libsvm_rows(600, 2));
  for (const char* more : {"", " --epochs 2", " --server-num 1"})
    EXPECT_THAT(run_piped("cat rows", command + more).errors, HasSubstr("with other data")) << more;

  // The command runs once, so all the epochs see the same rows.
  const Outcome varying =
      run_piped("echo \"1 $$:1\"; cat rows", command + " --overwrite --epochs 2");
  EXPECT_EQ(Json::parse(varying.output)["examples"], 2 * 601);
}

TEST_F(StoredWork, ARenewedSignatureOrTokenDoesNotMakeAnotherJob) {
  const auto run_with = [&](char secret, const std::string& more) {
    return run_piped(fmt::format("TOKEN={} cat rows", secret),
                     job(fmt::format("--data store://bucket/rows?signature={} {}", secret, more)))
        .errors;
  };
  EXPECT_THAT(run_with('a', ""), HasSubstr("epoch 1 of 1"));
  EXPECT_THAT(run_with('b', ""), HasSubstr("already finished"));
  EXPECT_THAT(run_with('c', "--epochs 2"), HasSubstr("resuming from"));
  fs::remove(folder_ / "out/job.json");
  EXPECT_THAT(run_with('d', "--epochs 3 --server-num 1 --worker-num 2"), HasSubstr("epoch 3 of 3"));
  EXPECT_THAT(run(job("--data rows --epochs 4")).errors, HasSubstr("with other data"));
}

TEST_F(StoredWork, ABestModelThatCannotBeRecognisedIsLeftAlone) {
  const std::string command = job_whose_first_epoch_is_best(3);
  succeed(command);
  const std::string best = model();
  fs::remove(folder_ / "out/job.json");
  expect_failure(2, "the best epoch was 1", command);
  EXPECT_TRUE(model() == best);
}

TEST_F(StoredWork, ACopyOfTheVisibleFilesHasTheBestModelSoFar) {
  const std::string command = job_whose_first_epoch_is_best(1'000'000);
  Process first(folder_, flotilla_command(command));
  first.wait_for_log("epoch 3 of");
  first.signal(SIGTERM);
  ASSERT_EQ(first.wait().code, 75);
  const Arguments copy = {"sh", "-c", "mv out old && mkdir out && cp -r old/* out"};
  ASSERT_EQ(Process(folder_, copy).wait().code, 0);
  Process second(folder_, flotilla_command(command));
  second.wait_for_log(" of 1000000");
  second.signal(SIGTERM);
  EXPECT_THAT(second.wait().errors, Not(HasSubstr("is gone")));
}

TEST_F(StoredWork, EveryEpochEndsWithACheckpoint) {
  const std::string log = run(job("--data rows --epochs 3")).errors;
  for (const char* steps : {"38", "76", "114"})
    EXPECT_THAT(log, HasSubstr(fmt::format("saved step {} ", steps)));
}

TEST_F(StoredWork, NoOutputHoldsASecretOfTheCommandLine) {
  const std::string url = "store://name:SECRET/1@bucket/rows?signature=SECRET";
  folder_.write("bad", libsvm_rows(50) + "1 x:y\n");
  for (const char* pipe :
       {"cat rows # SECRET", "cat bad # SECRET", "cat \"$1\" # SECRET", "TOKEN=SECRET cat )",
        "true SECRET | sh -c 'kill -9 $$' SECRET | cat - SECRET 2>&-; false",
        "echo \"GET /${1##*/}\" >&2; false"}) {
    const Outcome outcome = run_piped(
        pipe,
        job(fmt::format("--data {0} --eval-data {0}2 --overwrite --server-num 1 --log-level debug",
                        url)));
    EXPECT_EQ(outcome.code == 0, std::string_view(pipe).starts_with("cat rows")) << outcome.errors;
    EXPECT_THAT(outcome.output + outcome.errors, Not(HasSubstr("SECRET")));
    for (const auto& [path, text] : files_in("out"))
      EXPECT_EQ(text.find("SECRET"), std::string::npos) << path;
  }
  EXPECT_THAT(read_file(folder_ / "out/report.html"), HasSubstr("store://***@bucket/rows?***"));
  for (const std::string& wrong : {"--data " + url, std::string("--data rows --token=SECRET")})
    EXPECT_THAT(run(job(wrong)).errors, Not(HasSubstr("SECRET")));
}

TEST_F(StoredWork, GenerateAndExportReplaceNothingUnasked) {
  folder_.write("precious.gz", "work");
  expect_failure(2, "pass --overwrite", "generate --rows 100 --output precious.gz");
  EXPECT_EQ(read_file(folder_ / "precious.gz"), "work");
  expect_failure(2, "only a name that ends in .gz", "generate --rows 100 --output clicks.zst");
  succeed("generate --rows 100 --output precious.gz --overwrite");
  succeed("generate --rows 100 --output plain");
  EXPECT_EQ(Process(folder_, {"gzip", "-dc", "precious.gz"}).wait().output,
            read_file(folder_ / "plain"));

  succeed(job("--data rows"));
  folder_.write("served.pdiparams", "work");
  const std::string command = "export --model-dir out --format paddle --output served";
  expect_failure(2, "pass --overwrite", command);
  EXPECT_EQ(read_file(folder_ / "served.pdiparams"), "work");
  EXPECT_FALSE(fs::exists(folder_ / "served.pdmodel"));
  succeed(command + " --overwrite");
}

}  // namespace
}  // namespace flotilla

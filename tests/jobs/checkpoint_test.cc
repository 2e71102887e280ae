// Going on from checkpoints: on another cluster, after damage, and from earlier releases.
#include <csignal>
#include <random>
#include <set>

#include "flotilla/pserver/checkpoint/files.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/tests/support/data.h"
#include "flotilla/tests/support/json.h"
#include "flotilla/tests/support/process.h"

namespace flotilla {
namespace {

namespace fs = std::filesystem;

class Checkpoints : public CommandTest {
 protected:
  Checkpoints() { folder_.write("rows", libsvm_rows(700)); }

  // Its first layer is cut in five, and its tables admit and evict.
  static std::string job(const std::string& output, int epochs, const std::string& more = "") {
    return fmt::format(
        "train --holdout 0 --data rows --format libsvm --model deepfm --hidden 2600 --optimizer "
        "adam "
        "--min-count 12 --admit-probability 0.5 --batch-size 64 --output {} --epochs {} {}",
        output, epochs, more);
  }

  std::string state_of(const std::string& output) const {
    return read_file(folder_ / (output + "/state/persistables.flotilla"));
  }

  void copy(const std::string& from, const std::string& to) const {
    fs::remove_all(folder_ / to);
    fs::copy(folder_.path() / from, folder_ / to, fs::copy_options::recursive);
  }
};

TEST_F(Checkpoints, TwoEpochsAndTwoMoreOnOtherServersAreFourEpochs) {
  succeed(job("whole", 4, "--server-num 3 --worker-num 2"));
  succeed(job("half", 2, "--server-num 3 --worker-num 2"));
  for (const int servers : {1, 2, 5}) {
    copy("half", "out");
    const Outcome outcome =
        run(job("out", 4, fmt::format("--server-num {} --worker-num 2", servers)));
    EXPECT_THAT(outcome.errors, HasSubstr("after step 12"));
    EXPECT_EQ(Json::parse(outcome.output)["examples"], 4 * 700);
    EXPECT_EQ(Json::parse(outcome.output)["restarts"], 0);
    EXPECT_TRUE(state_of("out") == state_of("whole")) << servers;
  }
}

TEST_F(Checkpoints, ALoneProcessAndAClusterTakeOverFromEachOther) {
  succeed(job("whole", 3));
  succeed(job("out", 1));
  EXPECT_THAT(run(job("out", 2, "--server-num 3")).errors, HasSubstr("resuming from"));
  EXPECT_THAT(run(job("out", 3)).errors, HasSubstr("resuming from"));
  EXPECT_TRUE(state_of("out") == state_of("whole"));
}

TEST_F(Checkpoints, AJobKeepsItsResultsOnAnotherNumberOfTrainers) {
  succeed(job("whole", 2, "--worker-num 2 --checkpoint-every 4 --keep-checkpoints 9"));
  for (const char* shape : {"--worker-num 3", "--server-num 2 --worker-num 1", ""}) {
    fs::remove_all(folder_ / "out");
    copy("whole", "out");
    for (const char* name : {"summary.json", "checkpoints/checkpoint-000004"})
      ASSERT_NE(fs::remove_all(folder_.path() / "out" / name), 0);
    const Outcome outcome = run(job("out", 2, shape));
    EXPECT_THAT(outcome.errors, HasSubstr("the job keeps its 2 slices")) << shape;
    EXPECT_THAT(outcome.errors, HasSubstr("after step 10")) << shape;
    EXPECT_TRUE(state_of("out") == state_of("whole")) << shape;
  }
}

TEST_F(Checkpoints, OtherSlicesShareTheRestOfAnUnfinishedEpoch) {
  succeed(job("out", 2, "--worker-num 2 --checkpoint-every 4 --keep-checkpoints 9"));
  // What is left is from step 10. Each trainer has used 256 of the second epoch's 350 rows.
  for (const char* name : {"summary.json", "checkpoints/checkpoint-000004"})
    ASSERT_NE(fs::remove_all(folder_.path() / "out" / name), 0);
  const Outcome outcome = run(job("out", 2, "--worker-num 3 --slices 3"));
  EXPECT_THAT(outcome.errors, HasSubstr("after step 10"));
  EXPECT_THAT(outcome.errors, HasSubstr("saved step 11"));
  EXPECT_EQ(Json::parse(outcome.output)["examples"], 2 * 700);
}

TEST_F(Checkpoints, EachRunOfAJobMayHaveItsOwnShapeAndEvaluation) {
  int epochs = 0;
  for (const char* shape :
       {"--worker-num 3", "--worker-num 2 --eval-data rows", "", "--worker-num 4"}) {
    const Json summary = Json::parse(succeed(job("out", ++epochs, shape)));
    EXPECT_EQ(summary["examples"], epochs * 700);
    EXPECT_THAT(read_file(folder_ / "out/report.html"),
                HasSubstr(fmt::format("The model is that of epoch {}.", epochs)));
  }
}

TEST_F(Checkpoints, TheyAloneAreEnoughToFinishAJob) {
  succeed(job("whole", 1));
  for (const char* history : {"", "{\"kind\":\"epoch\",\"epoch\":0}\n[1]\n{\"kind\":\"prog"}) {
    fs::remove_all(folder_ / "out");
    fs::create_directory(folder_ / "out");
    copy("whole/checkpoints", "out/checkpoints");
    folder_.write("out/metrics.jsonl", history);
    EXPECT_EQ(Json::parse(succeed(job("out", 1)))["examples"], 700);
    EXPECT_TRUE(state_of("out") == state_of("whole"));
  }
  fs::remove_all(folder_ / "out/checkpoints");
  EXPECT_THAT(run(job("out", 2)).errors, HasSubstr("no checkpoint in 'out' to go on from"));
}

TEST_F(Checkpoints, OnlyTheNewestAreKeptAndTimeBringsThemToo) {
  succeed(job("steps", 2, "--checkpoint-every 3 --keep-checkpoints 2"));
  EXPECT_THAT(checkpoints_in(folder_ / "steps/checkpoints"), ElementsAre(8, 7));
  Process timed(folder_, flotilla_command(
                             job("timed", 1'000'000, "--worker-num 2 --checkpoint-interval 0.05")));
  // The launcher shows trainer 0's log, which omits a checkpoint saved while it was in a barrier.
  timed.wait_for_log("saved step");
  wait_until("a second checkpoint",
             [&] { return checkpoints_in(folder_ / "timed/checkpoints").size() >= 2; });
  succeed(job("none", 1, "--no-checkpoints"));
  EXPECT_FALSE(fs::exists(folder_ / "none/checkpoints"));
}

TEST_F(Checkpoints, ADamagedOneIsReportedAndTheOneBeforeItUsed) {
  const std::string cluster = "--server-num 2 --worker-num 2 --checkpoint-every 5";
  succeed(job("whole", 3, cluster));
  succeed(job("half", 2, cluster));
  std::mt19937 random(1);
  int cases = 0;
  for (const std::string name : {"manifest.flotilla", "part-0.flotilla", "part-1.flotilla"}) {
    const std::string file = "out/checkpoints/checkpoint-000004/" + name;
    for (const std::string harm : {"flip", "truncate", "remove", "swap"}) {
      if (harm == "swap" && name.starts_with("manifest")) continue;
      if (cases++ % workload(1, 2) != 0) continue;
      SCOPED_TRACE(fmt::format("{} {}", harm, name));
      copy("half", "out");
      std::string bytes =
          read_file(folder_ / (harm == "swap" ? replaced(file, "04/", "03/") : file));
      if (harm == "flip") bytes.at(random() % bytes.size()) ^= 4;
      if (harm == "truncate") bytes.resize(random() % bytes.size());
      folder_.write(file, bytes);
      if (harm == "remove") fs::remove(folder_ / file);
      expect_failure(1, name, "inspect out");
      const Outcome outcome = run(job("out", 3, cluster));
      EXPECT_THAT(outcome.errors, HasSubstr("checkpoint-000004 cannot be used: '" + file));
      EXPECT_THAT(outcome.errors, HasSubstr("checkpoint-000003 after step 11"));
      EXPECT_TRUE(state_of("out") == state_of("whole"));
      EXPECT_FALSE(fs::exists(folder_ / "out/checkpoints/checkpoint-000004"));
    }
  }
}

// Its tables are most of its state, few of their rows change in a step, and they evict.
class Chains : public Checkpoints {
 protected:
  Chains() { succeed("generate --rows 3000 --output clicks"); }

  static std::string job(const std::string& output, int epochs, const std::string& more = "") {
    return fmt::format(
        "train --holdout 0 --data clicks --format criteo --model fm --min-count 2 --max-rows 3000 "
        "--batch-size 8 --checkpoint-every 15 --output {} --epochs {} {}",
        output, epochs, more);
  }

  std::vector<int64_t> links_of(const std::string& output, int64_t number) const {
    return link_numbers_of(folder_ / (output + "/checkpoints"), number);
  }
};

TEST_F(Chains, AnyOfThemGoesOnWithTheSameBitsAndDamageFallsBackToTheNewestWholeState) {
  succeed(job("whole", 1, "--no-shuffle --server-num 2 --keep-checkpoints 99"));
  const std::vector<int64_t> all = checkpoints_in(folder_ / "whole/checkpoints");
  const int64_t last = *std::ranges::find_if(all, [&](int64_t number) {
    return number != all.front() && links_of("whole", number).size() >= 3;
  });
  const std::vector<int64_t> links = links_of("whole", last);
  ASSERT_GT(links.front(), 1) << "no chain has been compacted";
  const auto resumed_from = [&](int64_t damaged, const std::string& shape) {
    fs::remove_all(folder_ / "out");
    fs::create_directories(folder_ / "out");
    copy("whole/checkpoints", "out/checkpoints");
    for (int64_t number = all.front(); number > last; --number)
      fs::remove_all(checkpoint_path(folder_ / "out/checkpoints", number));
    if (damaged != 0) {
      const std::string file = part_path(checkpoint_path("out/checkpoints", damaged), 1);
      std::string bytes = read_file(folder_ / file);
      bytes[bytes.size() / 2] ^= 1;
      folder_.write(file, bytes);
    }
    const std::string log = run(job("out", 1, "--no-shuffle " + shape)).errors;
    EXPECT_TRUE(state_of("out") == state_of("whole")) << log;
    return std::stoi(log.substr(log.find("resuming from out/checkpoints/checkpoint-") + 41));
  };
  EXPECT_EQ(resumed_from(0, "--server-num 3"), last);
  EXPECT_EQ(resumed_from(links[1], ""), links[0]);
  EXPECT_EQ(resumed_from(links[0], "--server-num 2"), links[0] - 1);
}

TEST_F(Chains, TheServersWriteTheModelThatALoneProcessWould) {
  succeed(job("alone", 1));
  EXPECT_THAT(run(job("out", 1, "--server-num 3 --log-level debug")).errors,
              ::testing::ContainsRegex("the servers wrote [^\n]*model.flotilla"));
  EXPECT_TRUE(read_file(folder_ / "out/model/model.flotilla") ==
              read_file(folder_ / "alone/model/model.flotilla"));
  EXPECT_TRUE(state_of("out") == state_of("alone"));
  // Two chains stay, of which the newest shares no file with the other.
  std::set<int64_t> bases;
  for (const int64_t number : checkpoints_in(folder_ / "out/checkpoints"))
    bases.insert(links_of("out", number).front());
  EXPECT_EQ(bases.size(), 2);
}

TEST_F(Checkpoints, WithNoWholeOneTheJobDoesNotQuietlyStartAgain) {
  succeed(job("out", 1));
  folder_.write("out/checkpoints/checkpoint-000001/part-0.flotilla", "");
  expect_failure(1, "every checkpoint in 'out/checkpoints' is damaged",
                 job("out", 2, "--server-num 2"));
  succeed(job("out", 2, "--overwrite"));
}

TEST_F(Checkpoints, ADamagedModelIsMadeAgainFromTheLast) {
  succeed(job("out", 1));
  const std::string model = read_file(folder_ / "out/model/model.flotilla");
  folder_.write("out/model/model.flotilla", model.substr(0, model.size() - 1));
  expect_failure(1, "is damaged", "predict --model-dir out --data rows");
  EXPECT_THAT(run(job("out", 1)).errors, HasSubstr("is damaged"));
  EXPECT_TRUE(read_file(folder_ / "out/model/model.flotilla") == model);
}

TEST_F(Checkpoints, AFailedWriteLeavesTheEarlierOnesWhole) {
  const std::string cluster = "--server-num 2 --worker-num 2";
  succeed(job("whole", 2, cluster));
  succeed(job("out", 1, cluster));
  // Past the limit a write fails, as on a full disk.
  Arguments command = flotilla_command(job("out", 2, cluster));
  command.insert(command.begin(), {"sh", "-c", "trap '' XFSZ; ulimit -f 200; exec \"$@\"", "sh"});
  const Outcome outcome = Process(folder_, command).wait();
  EXPECT_EQ(outcome.code, 1);
  EXPECT_THAT(
      outcome.errors,
      HasSubstr("a checkpoint could not be saved, and the earlier ones are whole: cannot write"));
  EXPECT_THAT(outcome.errors, ::testing::Not(HasSubstr("restarting")));
  EXPECT_THAT(run(job("out", 2, cluster)).errors, HasSubstr("checkpoint-000001 after step 6"));
  EXPECT_TRUE(state_of("out") == state_of("whole"));
}

TEST_F(Checkpoints, AnUnfinishedJobKeepsItsFolderFromOthers) {
  Process first(folder_, flotilla_command(job("out", 1'000'000)));
  first.wait_for_log("epoch 3 of");
  first.signal(SIGTERM);
  ASSERT_EQ(first.wait().code, 75);
  expect_failure(2, "holds a different job, with seed 0 instead of 1", job("out", 9, "--seed 1"));
  expect_failure(2, "and --epochs is 2", job("out", 2));
  folder_.write("rows", libsvm_rows(700, 1));
  expect_failure(2, "with other data", job("out", 9, "--server-num 1"));
  EXPECT_THAT(run(job("out", 1, "--overwrite")).errors, HasSubstr("saved step 11 in"));
}

TEST_F(Checkpoints, AnOverwritingJobResumesThoughTheOldOneHadMoreEpochs) {
  succeed(job("short", 2, "--checkpoint-every 4"));
  succeed(job("out", 3));
  // As if the short job had been cut off while it overwrote the other.
  copy("short/checkpoints", "out/checkpoints");
  fs::remove_all(folder_ / "out/checkpoints/checkpoint-000006");
  EXPECT_THAT(run(job("out", 2)).errors, HasSubstr("after step 19"));
  EXPECT_TRUE(state_of("out") == state_of("short"));
}

TEST_F(Checkpoints, AnotherJobsModelIsNeverTakenForTheBest) {
  const std::string best = "--keep-best --eval-data rows";
  succeed(job("ours", 1, best));
  succeed(job("out", 1, "--seed 1"));
  copy("ours/checkpoints", "out/checkpoints");
  succeed(job("out", 1, best));
  EXPECT_TRUE(state_of("out") == state_of("ours"));
}

TEST_F(Checkpoints, TheBestEpochMayBeFromAnEarlierRun) {
  folder_.write(
      "held-out",
      replaced(replaced(replaced(libsvm_rows(300), "+1 ", "x "), "-1 ", "+1 "), "x ", "-1 "));
  const std::string best = "--keep-best --eval-data held-out";
  const Json whole = Json::parse(succeed(job("whole", 4, best)));
  ASSERT_LE(whole["model_epoch"], 2) << "the held-out labels are the wrong way round";
  succeed(job("out", 2, best));
  EXPECT_EQ(Json::parse(succeed(job("out", 4, best)))["eval"], whole["eval"]);
  EXPECT_TRUE(state_of("out") == state_of("whole"));
}

TEST_F(Checkpoints, ABadNumberReachesNeitherTheServersNorACheckpoint) {
  // No row has a gradient before trainer 1's last four, whose many ids then make its loss overflow.
  std::string rows;
  for (int row = 0; row < 40; ++row) rows += "0 1:1\n";
  std::string ids;
  for (int id = 2; id < 1002; ++id) ids += fmt::format(" {}:2", id);
  for (const int label : {1, -1, 1, -1}) rows += fmt::format("{}{}\n", label, ids);
  folder_.write("rows", rows);
  const Outcome outcome =
      run("train --holdout 0 --data rows --format libsvm --model lr --optimizer sgd "
          "--loss squared --learning-rate 1e6 --no-shuffle "
          "--batch-size 1 --checkpoint-every 1 --server-num 2 --worker-num 2 --output out");
  EXPECT_EQ(outcome.code, 1);
  EXPECT_THAT(outcome.errors,
              ::testing::ContainsRegex("the loss .* became (NaN|infinite) at step 21"));
  EXPECT_THAT(outcome.errors, HasSubstr("error: trainer 1 exited with status 1"));
  EXPECT_THAT(outcome.errors, ::testing::Not(HasSubstr("restarting")));
  // The checkpoint of step 20 is written while step 21 runs, so the failure may come first.
  EXPECT_THAT(succeed("inspect out"),
              ::testing::ContainsRegex("^[^\n]*a checkpoint of step (19|20),"));
}

// tests/stored/README.md says how these were made. They are never made again.
class StoredVersion : public Checkpoints, public ::testing::WithParamInterface<int> {};
INSTANTIATE_TEST_SUITE_P(Formats, StoredVersion, ::testing::Values(1, 2, 3));

TEST_P(StoredVersion, ItsModelAndItsCheckpointStillLoad) {
  copy(fmt::format(FLOTILLA_STORED "/version-{}", GetParam()), "stored");
  const auto scores = [](const std::string& text) {
    Numbers numbers;
    for (const std::string& line : lines_in(text)) numbers.push_back(std::stod(line));
    return numbers;
  };
  const auto expect_scores = [&](const std::string& model, const std::string& file) {
    const Numbers expected = scores(read_file(folder_ / file));
    ASSERT_EQ(expected.size(), 24);
    EXPECT_THAT(scores(succeed("predict --data stored/rows.csv --model-dir " + model)),
                Pointwise(DoubleNear(1e-5), expected));
  };
  expect_scores("stored/model", "stored/scores.txt");
  const Outcome outcome =
      run("train --config stored/job.toml --data stored/rows.csv --output stored/unfinished "
          "--server-num 3");
  EXPECT_THAT(outcome.errors,
              HasSubstr(fmt::format("after step {}", std::array{4, 5, 9}.at(GetParam() - 1))));
  expect_scores("stored/unfinished", "stored/scores.txt");
  if (GetParam() < 3) return;

  expect_scores("stored/int8", "stored/int8-scores.txt");
  expect_scores("stored/live", "stored/live-scores.txt");
  fs::create_directory(folder_ / "logs");
  const Process follower(folder_, flotilla_command("train --config stored/job.toml --epochs 1 "
                                                   "--follow --data logs --output stored/live"));
  follower.wait_for_log("with 2 files done");
}

}  // namespace
}  // namespace flotilla

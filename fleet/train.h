// `flotilla train` as a library call. docs/jobs.md shows how to use it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "flotilla/fleet/fleet.h"
#include "flotilla/fleet/progress.h"
#include "flotilla/fleet/strategy.h"
#include "flotilla/fleet/tools.h"
#include "flotilla/runtime/place.h"
#include "flotilla/trainer/data/data_schema.h"
#include "flotilla/trainer/model_options.h"

namespace flotilla::job {

// Each field stands for the option of `flotilla train` that has its name, and errors call it by
// that option. `data`, `model.name` and `output` are required, and so is `schema.format` unless the
// files' names say it.
struct TrainOptions {
  DataFiles data = {};
  DataFiles eval_data = {};   // Held-out rows, which are scored after each epoch.
  bool data_sharded = false;  // Whether each trainer has files of its own.
  int64_t max_bad_rows = 0;
  SchemaOptions schema = {};

  ModelOptions model = {};
  // Drops the table rows that were trained in none of this many runs.
  std::optional<int64_t> shrink_after = {};

  std::string optimizer = "adagrad";
  // The defaults of these three depend on the optimizer and the model.
  std::optional<double> learning_rate = {};
  std::optional<int64_t> warmup_steps = {};
  std::optional<double> initial_accumulator = {};
  double l2 = 0;
  std::optional<int64_t> batch_size = {};  // For each trainer.

  // The most passes. Training stops sooner if the loss on the held-out rows stops improving. With 1
  // epoch, with `keep_best` or with a `holdout` of 0, no row is held out and every pass is made.
  std::optional<int64_t> epochs = {};
  std::optional<double> holdout = {};  // The share of the rows. The default suits their number.
  std::optional<bool> buckets = {};    // By default the numbers get buckets if that helps.
  double negative_rate = 1;            // The share of the negative rows that `data` has.
  uint64_t seed = 0;
  bool no_shuffle = false;
  std::optional<int64_t> shuffle_buffer = {};  // In rows. By default it holds a few MiB.
  bool keep_best = false;  // Keeps the model of the epoch that does best on `eval_data`.
  // An earlier job's output folder, or parameters that Paddle saved. See options_to_continue.
  std::string init_from = {};

  int threads = 0;  // 0 stands for CPU_NUM, or 1 if that is unset.
  bool uses_gpu = false;
  std::vector<int> gpus = {};  // One GPU for this trainer, or the list that its launcher deals out.
  Precision precision = Precision::kFull;
  DistributedStrategy strategy = {};
  // What holds if the strategy has no slices. With true, which is the command's default, a cluster
  // has one for each of its first trainers. If it is unset, a job has them only to keep its results
  // when it resumes on another number of trainers. False stands for `--slices off`.
  std::optional<bool> has_slices = {};

  bool no_checkpoints = false;
  double checkpoint_interval = 300;  // In seconds. 0 saves none by time.
  int64_t checkpoint_every = 0;      // In steps. 0 saves none by steps.
  int keep_checkpoints = 3;
  double grace = 60;  // How many seconds a stop request waits for a last checkpoint.

  // Keeps taking the new files of the folder `data`, so `train` ends only by throwing.
  bool follow = false;
  // How long a new file must have stayed as it is, in seconds. The default suits the file system.
  std::optional<double> settle = {};
  std::optional<double> publish_every = {};  // In seconds. With `follow` the default is 10.

  std::string output = {};
  bool overwrite = false;  // Replaces the job that `output` holds.
  bool profile = false;    // Writes where the time goes under profile/ in `output`.
  // Set it in the processes that are started for a LocalClusterJob, and nowhere else.
  bool output_is_claimed = false;

  std::vector<std::string> allow_drift = {};  // As in ScoreOptions, for `eval_data`.
  std::string group = {};                     // Likewise.
};

// The values that the options may have.
struct TrainChoices {
  std::vector<std::string> formats;
  std::vector<std::string> models;
  std::vector<std::string> optimizers;
  std::vector<std::string> losses;  // In the order of Loss.
  std::vector<std::string> modes;   // In the order of Mode.
};

TrainChoices train_choices();

// Returns default options with this `init_from`. If that is an earlier job's output folder, they
// also have that job's schema, model, optimizer and training settings. The first three must stay.
TrainOptions options_to_continue(const std::string& init_from);

// Throws kConfiguration if `train` would refuse these options before it reads any data.
void check_options(const TrainOptions& options);

// What summary.json holds. The counts cover the whole job, across restarts.
struct TrainSummary {
  int64_t examples = 0;
  double train_seconds = 0;
  double examples_per_second = 0;
  int64_t restarts = 0;
  int64_t bad_rows = 0;

  // The remaining fields describe the model that was kept.
  int64_t model_epoch = 0;
  std::map<std::string, int64_t> tables = {};  // The number of rows in each table.
  std::optional<Metrics> eval = {};
  bool eval_is_held_out =
      true;  // It is false if a file was given both to train and to evaluate on.

  // The quality on rows of the training data that were held out, if any were.
  std::optional<Metrics> holdout = {};
  bool found_signal = true;  // If it is false, the model predicts the base rate for every row.
};

// Returns the text of summary.json.
std::string to_json(const TrainSummary& summary);

struct EpochSummary {
  int64_t epoch = 0;  // It counts from 1.
  double loss = 0;    // The mean training loss.
  std::optional<Metrics> eval = {};
  std::optional<Metrics> holdout = {};
};

struct ProfileReport {
  std::string process;  // Such as "trainer-0".
  std::string summary;  // The text of Profiler::summary.
  std::filesystem::path trace;
};

// Lets the caller watch and stop a job. Every member is optional. The callbacks run on the thread
// that called `train`, and an exception from one ends the job as failed. In a cluster with slices,
// they run on the slices' threads, and "trainer 0" is slice 0.
struct TrainControl {
  // A stop request, from any thread, makes the job save a last checkpoint. This process's `train`
  // then throws kCancelled, and that of its peers throws kPeerLost.
  std::stop_token stop = {};

  // It is called once this process has set itself up. Before that, it has no work to lose.
  std::function<void()> on_ready = {};

  // Only trainer 0 calls these two.
  std::function<void(const Progress&)> on_progress = {};
  std::function<void(const EpochSummary&)> on_epoch = {};

  // With TrainOptions::profile, a trainer calls it after each pass, and a server at its end.
  std::function<void(const ProfileReport&)> on_profile = {};
};

// Trains a model in this process alone, fills the output folder and returns the summary. If the
// folder holds checkpoints of the same job, it goes on from the newest. If it holds the finished
// job, nothing is trained. The calling thread's default programs and scope are left as they were.
TrainSummary train(const TrainOptions& options, const TrainControl& control = {});

// Does the same as one process of a cluster, in the role that `fleet` has. Call it after
// Fleet::init, with the same options in every process. Only trainer 0 gets the summary.
std::optional<TrainSummary> train(const TrainOptions& options, Fleet& fleet,
                                  const TrainControl& control = {});

// Returns the programs of a trainer and of each server as text, for a cluster of this shape. It
// needs no `output`, and needs `data` only if the model's inputs depend on it.
std::string describe_programs(const TrainOptions& options, const std::vector<std::string>& servers,
                              int trainers);

// The part of a job that its launcher does, if all its processes run on this machine. It holds the
// output folder across their restarts, and reads the schema once for all of them.
class LocalClusterJob {
 public:
  // Checks the options, and that the data exists. It writes nothing.
  explicit LocalClusterJob(const TrainOptions& options);
  LocalClusterJob(const LocalClusterJob&) = delete;
  LocalClusterJob& operator=(const LocalClusterJob&) = delete;
  ~LocalClusterJob();

  // Keeps other jobs out of the output folder while this object lives. Returns the summary if the
  // job is finished already. Otherwise, start the processes with `output_is_claimed` set. Without
  // their number of trainers, the job has slices only if its strategy has.
  std::optional<TrainSummary> claim_output(int trainers = 0);

  // Call it once every process has succeeded.
  TrainSummary summary() const;

 private:
  struct State;

  std::unique_ptr<State> state_;
};

// Returns the folder for the logs of a job's processes, unless the user chooses another.
std::filesystem::path default_log_folder(const TrainOptions& options);

}  // namespace flotilla::job

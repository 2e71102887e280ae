// What the `flotilla` command does besides training, as library calls. docs/jobs.md shows how to
// use them. None prints a result, and each throws an Error if it fails.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "flotilla/runtime/error.h"
#include "flotilla/trainer/data/data_schema.h"
#include "flotilla/trainer/predictor.h"

namespace flotilla {
struct TrainedModel;
}

namespace flotilla::job {

// A model's quality on labelled rows. Only the metrics that suit the loss have values.
struct Metrics {
  bool operator==(const Metrics&) const = default;

  Loss loss = Loss::kLogistic;
  int64_t rows = 0;      // The rows that were scored.
  int64_t bad_rows = 0;  // The rows that were skipped.

  std::optional<double> auc = {};       // For kLogistic, if the rows have both labels.
  std::optional<double> accuracy = {};  // For kSoftmax.
  std::optional<double> rmse = {};      // For kSquared, in the label's own units.
  std::optional<double> mae = {};       // For kSquared, in the label's own units.
  std::optional<double> log_loss = {};  // For kLogistic and kSoftmax.

  // What the best constant prediction gets on the same rows.
  std::optional<double> constant_log_loss = {};
  std::optional<double> constant_rmse = {};
  std::optional<double> normalized_entropy = {};  // The log loss over the constant's.

  // The rest are for kLogistic.
  std::optional<double> predicted_over_observed = {};  // The mean prediction over the true rate.
  std::optional<double> pr_auc = {};
  std::optional<double> grouped_auc = {};    // With ScoreOptions::group.
  std::optional<double> negative_rate = {};  // It is set if negative rows counted as more than one.

  // With several labels, each has its own metrics, and those above are their means.
  std::vector<Metrics> labels = {};
  std::vector<Metrics> by = {};  // For each value of ScoreOptions::by, in order.
  std::string name = {};         // In those two lists, the label's name or the value.
};

// Returns the text that `flotilla evaluate` prints.
std::string to_json(const Metrics& metrics);

// A saved model in memory, for any number of calls that score rows. Copies share it, any thread may
// use it, and it does not change if its folder does.
class LoadedModel {
 public:
  explicit LoadedModel(const std::string& model_dir);  // As ScoreOptions::model_dir.

  const DataSchema& schema() const;

 private:
  friend class FileScorer;

  std::shared_ptr<const TrainedModel> model_;
};

struct ScoreOptions {
  // The output folder of `train`, the model/ folder in it, or a model of Paddle's.
  std::string model_dir = {};
  DataFiles data = {};  // The path "-" stands for standard input.
  FileLayout layout = {};
  int64_t max_bad_rows = 0;            // How many bad rows are skipped before the call fails.
  std::vector<std::string> keep = {};  // Names or globs of the columns for ScoredRow::kept.

  // A column that is plainly not of the kind that was trained on is refused, unless one of these
  // names or globs matches it.
  std::vector<std::string> allow_drift = {};

  // Only `evaluate` uses the rest.
  std::string group = {};   // The column within whose values the grouped AUC ranks rows.
  std::string by = {};      // The column for each of whose values the metrics are given too.
  std::string weight = {};  // The column of weights. By default it is training's, if it is there.
  // The share of their negatives that the rows have. If training had only a share, the default is
  // that or 1, whichever fits the labels.
  std::optional<double> negative_rate = {};

  std::optional<LoadedModel> model = {};  // If it is set, it takes the place of `model_dir`.
};

// One row's result. The references are valid only during the callback.
struct ScoredRow {
  const std::vector<std::string>& kept;  // The row's text in the columns of ScoreOptions::keep.
  const Prediction& prediction;          // For a bad row, every number is NaN.
  bool is_bad;

  // These two are the same for every row.
  bool has_label;  // Whether the model chooses among classes, so that `prediction.label` is set.
  DataType dtype;  // kFloat32 if that type holds the prediction's numbers exactly.
};

// Scores every row of the files, and calls `on_row` for each in order, on the calling thread. A
// stop request makes it throw kCancelled.
void predict(const ScoreOptions& options, const std::function<void(const ScoredRow&)>& on_row,
             const std::stop_token& stop = {});

struct ScoreFileOptions {
  std::string path = {};   // Its name must end in .parquet, .csv or .csv.gz.
  bool overwrite = false;  // Whether a file that is there already may be replaced.
};

// Scores as `predict` does, and writes the kept columns and the scores under their names. The file
// appears whole or not at all.
void predict_to_file(const ScoreOptions& options, const ScoreFileOptions& output,
                     const std::stop_token& stop = {});

// Scores labelled rows, and returns the model's metrics. A stop request makes it throw kCancelled.
Metrics evaluate(const ScoreOptions& options, const std::stop_token& stop = {});

// Verifies an output folder, a model, a checkpoint or saved persistables, and returns a description
// for people to read. If the path is data, it does what `inspect_data` does.
std::string inspect(const std::string& path);

// Reads all the rows, and describes each column as `train` would read it with these options.
std::string inspect_data(const DataFiles& data, const SchemaOptions& options = {});

enum class ExportFormat {
  kPaddle,
  kNumpy,
  kFlotilla,  // A model of its own in the folder `output`, whose tables may be smaller.
  kParquet,   // Each category of `data` with its vector, in the file `output`.
};

// How the weights of a model's tables are stored.
enum class TableType { kUnchanged, kFloat16, kInt8 };

struct ExportOptions {
  std::string model_dir = {};  // The output folder of `train`, or any saved model.
  ExportFormat format = ExportFormat::kPaddle;
  std::string output = {};  // The paths of the new files start with this.
  bool overwrite = false;   // Whether files that are there already may be replaced.
  // For Paddle, this gives some feeds new names. The keys are their names in the model.
  std::map<std::string, std::string> feed_names = {};

  TableType dtype = TableType::kUnchanged;  // Only kFlotilla takes another.
  // For kParquet, these rows have the categories. For kFlotilla they are optional, and are labelled
  // rows on which the loss in quality is measured and logged.
  DataFiles data = {};
  FileLayout layout = {};
  int64_t max_bad_rows = 0;
};

// Writes a model in another form, and returns the paths of the files.
std::vector<std::string> export_model(const ExportOptions& options);

struct GenerateOptions {
  int64_t rows = 0;
  std::string output = {};  // The file to write. It is gzip if its name ends in .gz.
  uint64_t seed = 0;        // It picks the rows. The hidden model is always the same.
  bool overwrite = false;   // Whether a file that is there already may be replaced.
};

struct GenerateSummary {
  int64_t clicks = 0;
  Metrics best = {};  // The hidden model's own metrics, which no trained model can expect to beat.
};

// Writes synthetic clicks in the criteo format. A stop request makes it throw kCancelled.
GenerateSummary generate(const GenerateOptions& options, const std::stop_token& stop = {});

// Returns the text that `flotilla generate` prints.
std::string to_json(const GenerateSummary& summary);

struct StatusOptions {
  std::vector<std::string> servers = {};  // The default is PADDLE_PSERVERS_IP_PORT_LIST.
  double timeout_seconds = 5;
};

struct StatusReport {
  std::string tables = {};  // A line for each server and trainer. It is empty if none answered.
  std::string json = {};    // Each server's whole answer.
  std::vector<Error> errors = {};  // One for each server that did not answer.
};

// Asks a running job's servers who is at which step. It does not throw for a server that is silent
// or that refuses.
StatusReport status(const StatusOptions& options);

}  // namespace flotilla::job

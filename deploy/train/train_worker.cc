#include "flotilla/deploy/train/train_worker.h"

#include <chrono>
#include <cmath>

#include "flotilla/deploy/evaluation.h"
#include "flotilla/deploy/train/advice.h"
#include "flotilla/deploy/train/agreement.h"
#include "flotilla/deploy/train/history.h"
#include "flotilla/deploy/train/job_data.h"
#include "flotilla/deploy/train/train_job.h"
#include "flotilla/runtime/log.h"
#include "flotilla/runtime/tensor_access.h"
#include "flotilla/trainer/data/input_files.h"
#include "flotilla/trainer/scorer.h"
#include "flotilla/trainer/train_from_dataset.h"

namespace flotilla {
namespace {

using Clock = std::chrono::steady_clock;

class TrainWorker {
 public:
  TrainWorker(const TrainOptions& options, const DataSchema& schema, const ReadyModel& model,
              Fleet& fleet, const OutputFolder& output, Json job)
      : options_(options),
        schema_(schema),
        model_(model),
        prediction_(add_prediction(model, schema)),
        fleet_(fleet),
        output_(output),
        job_(std::move(job)),
        data_(JobData::Use::kTraining, options, schema, fleet) {
    if (!options.eval_data.paths.empty()) {
      // A bad row should show now, and not after hours of training.
      JobData& held_out = eval_data_.emplace(JobData::Use::kEvaluation, options, schema, fleet);
      held_out.review(held_out.dataset().for_each_batch([](const Batch&) {}));
    }
    if (!fleet.is_first_worker()) return;
    history_ = std::make_unique<History>(
        output.job().is_object() ? output.draft() : OutputFolder(output.path()),
        ReportSubject{job_, schema, list_files(options.data), list_files(options.eval_data)},
        options.epochs, data_.rows());
  }

  void run() {
    if (!options_.init_from.empty()) {
      fleet_.load_persistables(OutputFolder(options_.init_from).state_path());
      fleet_.shrink();  // The earlier run is a period that ends here.
    }
    for (int64_t epoch = 1; epoch <= options_.epochs; ++epoch) run_epoch(epoch);
    if (history_) finish();
  }

 private:
  void run_epoch(int64_t epoch) {
    Json record = train(epoch);
    // Every id of this run has now been seen.
    if (epoch == 1 && options_.shrink_after)
      fleet_.shrink({.unseen_periods = options_.shrink_after, .ends_period = false});
    if (eval_data_) record["eval"] = evaluate(*eval_data_);
    log(LogLevel::kInfo, "epoch {} of {}: loss {:.5f}{}", epoch, options_.epochs,
        record["loss"].get<double>(),
        eval_data_ ? ", held-out " + Headline(record["eval"]).text() : "");
    if (history_) {
      record["tables"] = fleet_.table_sizes();
      history_->record_epoch(record);
      judge(epoch, std::move(record));
    }
    // Nobody may train on while trainer 0 is saving.
    if (epoch < options_.epochs && options_.keep_best) fleet_.barrier_worker();
  }

  Json train(int64_t epoch) {
    const Clock::time_point start = Clock::now();
    PassProgress own;
    const auto on_step = [&](const PassStep& step) {
      own = step.progress.front();
      if (!std::isfinite(own.loss_sum)) {
        fail(ErrorCode::kBadData,
             "the loss became {} in epoch {}; lower --learning-rate, or scale the data's values "
             "down",
             own.loss_sum, epoch);
      }
      if (!history_) return;
      PassProgress all;
      for (const PassProgress& one : step.progress)
        all = {all.rows + one.rows, all.loss_sum + one.loss_sum};
      history_->note_step(static_cast<double>(all.rows), all.loss_sum);
    };
    if (history_) history_->begin_epoch(epoch);
    // The gather below is the barrier that ends the pass.
    const PassSummary pass = train_from_dataset(fleet_.main_program(), data_.dataset(),
                                                {.fetch_list = {model_.loss},
                                                 .fetch_handler = on_step,
                                                 .thread = options_.threads,
                                                 .barrier = false});
    std::vector<Json> trainers =
        gather_json({{"rows", own.rows},
                     {"seconds", std::chrono::duration<double>(Clock::now() - start).count()},
                     {"loss_sum", own.loss_sum}},
                    fleet_);
    double rows = 0;
    double loss_sum = 0;
    for (Json& trainer : trainers) {
      rows += trainer.at("rows").get<double>();
      loss_sum += trainer.at("loss_sum").get<double>();
      trainer.erase("loss_sum");
    }
    if (history_) history_->end_training(rows, loss_sum);
    if (epoch == 1) data_.review(pass);
    return {{"loss", loss_sum / rows}, {"trainers", trainers}};
  }

  Json evaluate(JobData& held_out) {
    Evaluation evaluation(schema_);
    const std::vector<std::string> classes = schema_.classes();
    const auto on_step = [&](const PassStep& step) {
      const Tensor& labels = step.batch.feed.at(model_.label.name());
      with_any_type(labels.dtype(), [&]<typename T>(T) {
        const T* label = data<T>(labels);
        for (const Prediction& prediction : predictions_in(step.fetched.front(), classes))
          evaluation.add(prediction, static_cast<double>(*label++));
      });
    };
    infer_from_dataset(prediction_.program(), held_out.dataset(),
                       {.fetch_list = {prediction_},
                        .fetch_handler = on_step,
                        .thread = options_.threads,
                        .barrier = false});
    evaluation.join(fleet_);
    Json metrics = evaluation.json();
    metrics["bad_rows"] = held_out.bad_rows();
    return metrics;
  }

  // Saves the epoch's model if it is the one to keep so far.
  void judge(int64_t epoch, Json record) {
    record["epoch"] = epoch;
    const auto is_worse_than = [&](const Json& other) {
      return other.contains("eval") &&
             Headline(record["eval"]).is_worse_than(Headline(other["eval"]));
    };
    if (is_worse_than(previous_)) {
      log(LogLevel::kWarning, "held-out {} is worse than the {:.5f} of the epoch before{}",
          Headline(record["eval"]).text(), Headline(previous_["eval"]).value,
          options_.keep_best
              ? ""
              : "; if it is overfitting, train for fewer epochs or pass --keep-best");
    }
    if (options_.keep_best ? !is_worse_than(kept_) : epoch == options_.epochs) {
      const OutputFolder draft = output_.draft();
      fleet_.save_inference_model(draft.model_path(), model_.inputs, {prediction_},
                                  {.metadata = {{kSchemaKey, schema_.serialize()}}});
      fleet_.save_persistables(draft.state_path());
      kept_ = record;
    }
    previous_ = std::move(record);
  }

  void finish() {
    const double examples = history_->examples();
    const double seconds = history_->seconds();
    history_->write_report();
    history_.reset();
    Json summary = {{"examples", static_cast<int64_t>(examples)},
                    {"train_seconds", seconds},
                    {"examples_per_second", examples / seconds},
                    {"restarts", 0},
                    {"bad_rows", data_.bad_rows()},
                    {"model_epoch", kept_["epoch"]},
                    {"tables", kept_["tables"]}};
    if (eval_data_) summary["eval"] = kept_["eval"];
    output_.adopt_draft(job_);
    output_.record_summary(summary);
    log(LogLevel::kInfo, "trained on {} examples in {:.1f} s ({} a second)", with_commas(examples),
        seconds, with_commas(examples / seconds));
    log(LogLevel::kInfo, "the model of epoch {}{} is in {}; see {}", kept_["epoch"].dump(),
        eval_data_ ? ", with held-out " + Headline(kept_["eval"]).text() + "," : "",
        printable(output_.model_path().native()), printable(output_.report_path().native()));
    print_result(json_text(summary));
  }

  const TrainOptions& options_;
  DataSchema schema_;
  const ReadyModel& model_;
  Variable prediction_;
  Fleet& fleet_;
  const OutputFolder& output_;
  Json job_;
  JobData data_;
  std::optional<JobData> eval_data_;
  std::unique_ptr<History> history_;  // This and the epochs' records are trainer 0's.
  Json previous_;
  Json kept_;
};

}  // namespace

void run_train_worker(const TrainOptions& options, const DataSchema& schema,
                      const ReadyModel& model, Fleet& fleet) {
  const Json job = agree_on_job(options, fleet);
  OutputFolder output(options.output);
  std::optional<Json> finished;
  if (fleet.is_first_worker() && !options.output_is_claimed)
    finished = output.claim(job, options.overwrite);
  if (gather_json(finished.has_value(), fleet).front() == false) {
    const DataSchema agreed = agree_on_schema(schema, fleet);
    if (fleet.is_first_worker()) warn_of_odd_options(options, agreed);
    TrainWorker(options, agreed, model, fleet, output, job).run();
  } else if (finished) {
    report_finished_job(options, output, *finished);
  }
}

}  // namespace flotilla

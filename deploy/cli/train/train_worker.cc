#include "flotilla/deploy/cli/train/train_worker.h"

#include <chrono>

#include "flotilla/deploy/cli/evaluation.h"
#include "flotilla/deploy/cli/train/advice.h"
#include "flotilla/deploy/cli/train/agreement.h"
#include "flotilla/deploy/cli/train/job_data.h"
#include "flotilla/deploy/cli/train/outcome.h"
#include "flotilla/deploy/cli/train/profile.h"
#include "flotilla/deploy/cli/train/train_job.h"
#include "flotilla/deploy/launcher/launcher.h"
#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/base/text.h"
#include "flotilla/runtime/device/accelerator.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/scoring/scorer.h"
#include "flotilla/trainer/train_from_dataset.h"

namespace flotilla {
namespace {

using Clock = std::chrono::steady_clock;

int64_t restarts_by_launcher() {
  return parse_number<int64_t>(environment(kRestartsVariable).value_or("")).value_or(0);
}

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
  }

  // A trainer that rejoins goes on alone from its bookmark. So whatever follows a call of `mark`
  // must depend on nothing else, and `resume` must make no collective call after the Fleet's.
  void run(Preemption& preemption) {
    resume();
    preemption.begin_work();
    if (!bookmark_.is_resumed() && continues_a_job(options_))
      fleet_.shrink();  // The earlier run is a period that ends here.
    mark();
    while (bookmark_.finished_epochs < options_.epochs) run_epoch(bookmark_.finished_epochs + 1);
    const int64_t restarts = std::ranges::max(gather_json(bookmark_.note("restarts"), fleet_));
    if (outcome_) outcome_->finish(std::max<int64_t>(restarts, bookmark_.note("restarts")));
    // A scheduler does not restart a process that has finished, so none may before the job has.
    fleet_.barrier_worker();
  }

 private:
  void mark() { fleet_.set_position(bookmark_.position()); }

  void resume() {
    if (!options_.init_from.empty()) fleet_.load_persistables(initial_state(options_));
    const bool is_afresh =
        options_.overwrite && !options_.output_is_claimed && restarts_by_launcher() == 0;
    if (is_afresh && options_.no_checkpoints && fleet_.is_first_worker())
      output_.discard_checkpoints();
    const std::optional<Position> position = fleet_.resume({checkpoint_inputs(job_), is_afresh});
    bookmark_ = Bookmark(position);
    const bool is_under_way = bookmark_.rows != 0 || bookmark_.note("trained").is_object();
    if (const int64_t begun = bookmark_.finished_epochs + (is_under_way ? 1 : 0);
        begun > options_.epochs) {
      fail(
          ErrorCode::kConfiguration,
          "the job in {} has come to epoch {}, and --epochs is {}; raise that, or pass --overwrite",
          quote(options_.output), begun, options_.epochs);
    }
    count_restart(position && bookmark_.note("is_last") != true);
    data_.dataset().seek(bookmark_.position());
    if (!fleet_.is_first_worker()) return;
    outcome_ = std::make_unique<JobOutcome>(
        options_,
        ReportSubject{job_, schema_, list_files(options_.data), list_files(options_.eval_data)},
        data_.rows(), bookmark_, [this](const OutputFolder& folder) { save_model(folder); });
  }

  void save_model(const OutputFolder& folder) {
    fleet_.save_inference_model(folder.model_path(), model_.inputs, {prediction_},
                                {.metadata = {{kSchemaKey, schema_.serialize()}}});
    fleet_.save_persistables(folder.state_path());
  }

  // To go on from the end of a finished run, with more epochs, is no restart.
  void count_restart(bool was_cut_short) {
    const Json before = bookmark_.note("restarts");
    bookmark_.set_note("restarts", std::max(restarts_by_launcher(),
                                            (before.is_null() ? 0 : before.get<int64_t>()) +
                                                (was_cut_short ? 1 : 0)));
    if (bookmark_.finished_epochs < options_.epochs) bookmark_.set_note("is_last", false);
  }

  void run_epoch(int64_t epoch) {
    if (bookmark_.note("trained").is_null()) {
      bookmark_.set_note("trained", train(epoch));
      // Every id of this run has now been seen.
      if (epoch == 1 && options_.shrink_after)
        fleet_.shrink({.unseen_periods = options_.shrink_after, .ends_period = false});
    }
    data_.dataset().set_epoch(epoch);
    Json record = bookmark_.note("trained");
    if (eval_data_) record["eval"] = evaluate(*eval_data_);
    log(LogLevel::kInfo, "epoch {} of {}: loss {:.5f}{}", epoch, options_.epochs,
        record["loss"].get<double>(),
        eval_data_ ? ", held-out " + Headline(record["eval"]).text() : "");
    if (outcome_) {
      record["tables"] = fleet_.table_sizes();
      outcome_->end_epoch(epoch, std::move(record));
    }
    bookmark_.finish_epoch();
    if (epoch == options_.epochs) {
      bookmark_.set_note("is_last", true);
      fleet_.save_checkpoint(bookmark_.position());
      return;
    }
    // Nobody may train on while trainer 0 is saving.
    if (options_.keep_best) fleet_.barrier_worker();
    mark();
  }

  Json train(int64_t epoch) {
    const Clock::time_point start = Clock::now();
    const auto seconds = [&, earlier = bookmark_.seconds] {
      return earlier + std::chrono::duration<double>(Clock::now() - start).count();
    };
    const auto on_step = [&](const PassStep& step) {
      bookmark_.rows = step.progress.front().rows;
      bookmark_.loss_sum = step.progress.front().loss_sum;
      if (outcome_) {
        PassProgress all;
        for (const PassProgress& one : step.progress)
          all = {all.rows + one.rows, all.loss_sum + one.loss_sum};
        outcome_->history().note_step(static_cast<double>(all.rows), all.loss_sum);
      }
      bookmark_.seconds = seconds();
      mark();
    };
    if (outcome_) outcome_->history().begin_epoch(epoch, bookmark_.seconds);
    // The gather below is the barrier that ends the pass.
    PassSummary pass;
    run_profiled(options_, fmt::format("trainer-{}", fleet_.worker_index()), [&] {
      pass = train_from_dataset(fleet_.main_program(), data_.dataset(),
                                {.fetch_list = {model_.loss},
                                 .fetch_handler = on_step,
                                 .thread = options_.threads,
                                 .barrier = false,
                                 .loss_sum = bookmark_.loss_sum,
                                 .precision = options_.precision,
                                 .places = places_for(options_)});
    });
    std::vector<Json> trainers = gather_json(
        {{"rows", bookmark_.rows}, {"seconds", seconds()}, {"loss_sum", bookmark_.loss_sum}},
        fleet_);
    double rows = 0;
    double loss_sum = 0;
    for (Json& trainer : trainers) {
      rows += trainer.at("rows").get<double>();
      loss_sum += trainer.at("loss_sum").get<double>();
      trainer.erase("loss_sum");
    }
    if (outcome_) {
      outcome_->history().end_training(rows, loss_sum);
      outcome_->history().add_to(bookmark_);
    }
    if (epoch == 1) {
      data_.review(pass);
      bookmark_.set_note("bad_rows", data_.bad_rows());
    }
    return {{"loss", loss_sum / rows}, {"trainers", outcome_ ? Json(trainers) : Json()}};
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
      mark();
    };
    mark();
    infer_from_dataset(prediction_.program(), held_out.dataset(),
                       {.fetch_list = {prediction_},
                        .fetch_handler = on_step,
                        .thread = options_.threads,
                        .barrier = false,
                        .places = places_for(options_)});
    evaluation.join(fleet_);
    Json metrics = evaluation.json();
    metrics["bad_rows"] = held_out.bad_rows();
    return metrics;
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
  Bookmark bookmark_{std::nullopt};
  std::unique_ptr<JobOutcome> outcome_;  // On trainer 0.
};

}  // namespace

void run_train_worker(const TrainOptions& options, const DataSchema& schema,
                      const ReadyModel& model, Fleet& fleet, Preemption& preemption) {
  // A missing GPU should show before the output is touched.
  for (const Place& place : places_for(options)) Accelerator::at(place);
  const Json job = agree_on_job(options, fleet);
  OutputFolder output(options.output);
  std::optional<Json> finished;
  if (fleet.is_first_worker() && !options.output_is_claimed)
    finished = output.claim(job, options.overwrite);
  if (gather_json(finished.has_value(), fleet).front() == false) {
    const DataSchema agreed = agree_on_schema(schema, fleet);
    if (fleet.is_first_worker()) warn_of_odd_options(options, agreed);
    TrainWorker(options, agreed, model, fleet, output, job).run(preemption);
  } else if (finished) {
    report_finished_job(options, output, *finished);
  }
}

}  // namespace flotilla

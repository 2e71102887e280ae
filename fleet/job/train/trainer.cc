#include "flotilla/fleet/job/train/trainer.h"

#include <chrono>

#include "flotilla/fleet/job/output/output_writer.h"
#include "flotilla/fleet/job/records/evaluation.h"
#include "flotilla/fleet/job/records/records.h"
#include "flotilla/fleet/job/train/advice.h"
#include "flotilla/fleet/job/train/agreement.h"
#include "flotilla/fleet/job/train/identity.h"
#include "flotilla/fleet/job/train/job_data.h"
#include "flotilla/fleet/job/train/profile.h"
#include "flotilla/fleet/job/train/settings.h"
#include "flotilla/fleet/rendezvous/layout.h"
#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/base/text.h"
#include "flotilla/runtime/device/accelerator.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/scoring/scorer.h"
#include "flotilla/trainer/train_from_dataset.h"

namespace flotilla::job {
namespace {

int64_t restarts_by_launcher() {
  return parse_number<int64_t>(environment(kRestartsVariable).value_or("")).value_or(0);
}

// Trains and evaluates a job's epochs on one trainer.
class EpochLoop {
 public:
  EpochLoop(const TrainOptions& options, const TrainControl& control, const DataSchema& schema,
            const ReadyModel& model, Fleet& fleet, Json identity)
      : options_(options),
        control_(control),
        schema_(schema),
        model_(model),
        prediction_(add_prediction(model, schema)),
        fleet_(fleet),
        identity_(std::move(identity)),
        data_(JobData::Use::kTraining, options, schema, fleet) {
    if (!options.eval_data.paths.empty()) {
      // A bad row should show now, and not after hours of training.
      JobData& held_out = eval_data_.emplace(JobData::Use::kEvaluation, options, schema, fleet);
      held_out.check_first_pass(held_out.dataset().for_each_batch([](const Batch&) {}));
    }
  }

  // A trainer that rejoins goes on alone from its last position. So whatever follows a call of
  // `set_position` must depend only on `point_`, and `resume` must make no collective call after
  // Fleet::resume.
  std::optional<TrainSummary> run() {
    resume();
    if (control_.on_ready) control_.on_ready();
    // The earlier job's run is one period of the tables, which ends here.
    if (!point_.is_resumed && continues_a_job(options_)) fleet_.shrink();
    set_position();
    while (point_.finished_epochs < options_.epochs) run_epoch(point_.finished_epochs + 1);

    int64_t restarts = point_.state.restarts();
    for (const Json& count : gather_json(point_.state.restarts(), fleet_))
      restarts = std::max(restarts, count.get<int64_t>());
    std::optional<TrainSummary> summary;
    if (writer_) summary = writer_->finish(restarts);
    // A scheduler does not restart a process that has finished, so none may before the job has.
    fleet_.barrier_worker();
    return summary;
  }

 private:
  using Clock = std::chrono::steady_clock;

  void set_position() { fleet_.set_position(point_.position()); }

  void resume() {
    if (!options_.init_from.empty()) fleet_.load_persistables(initial_state(options_));
    const bool is_afresh =
        options_.overwrite && !options_.output_is_claimed && restarts_by_launcher() == 0;
    if (is_afresh && options_.no_checkpoints && fleet_.is_first_worker())
      OutputFolder(options_.output).discard_checkpoints();
    const std::optional<Position> saved = fleet_.resume({checkpoint_inputs(identity_), is_afresh});
    point_ = ResumePoint(saved);
    const bool is_within_epoch = point_.rows != 0 || point_.state.has_trained();
    const int64_t begun_epochs = point_.finished_epochs + (is_within_epoch ? 1 : 0);
    if (begun_epochs > options_.epochs) {
      fail(
          ErrorCode::kConfiguration,
          "the job in {} has come to epoch {}, and --epochs is {}; raise that, or pass --overwrite",
          quote(options_.output), begun_epochs, options_.epochs);
    }
    // To go on from the end of a finished run, with more epochs, is not a restart.
    const bool was_cut_short = saved && !point_.state.is_last();
    point_.state.set_restarts(
        std::max(restarts_by_launcher(), point_.state.restarts() + (was_cut_short ? 1 : 0)));
    if (point_.finished_epochs < options_.epochs) point_.state.set_is_last(false);
    data_.dataset().seek(point_.position());

    if (!fleet_.is_first_worker()) return;
    const ReportSubject subject{identity_, schema_, list_files(options_.data),
                                list_files(options_.eval_data)};
    writer_ =
        std::make_unique<OutputWriter>(options_, control_, subject, data_.rows(), point_,
                                       [this](const OutputFolder& folder) { save_model(folder); });
  }

  void save_model(const OutputFolder& folder) {
    fleet_.save_inference_model(folder.model_path(), model_.inputs, {prediction_},
                                {.metadata = {{kSchemaKey, schema_.serialize()}}});
    fleet_.save_persistables(folder.state_path());
  }

  void run_epoch(int64_t epoch) {
    if (!point_.state.has_trained()) {
      proto::EpochRecord trained = train_epoch(epoch);
      *point_.state.mutable_trained() = std::move(trained);
      // Every id of this run has now been seen.
      if (epoch == 1 && options_.shrink_after)
        fleet_.shrink({.unseen_periods = options_.shrink_after, .ends_period = false});
    }
    data_.dataset().set_epoch(epoch);

    EpochSummary summary{.epoch = epoch, .loss = point_.state.trained().loss()};
    if (eval_data_) summary.eval = evaluate_on(*eval_data_);
    log(LogLevel::kInfo, "epoch {} of {}: loss {:.5f}{}", epoch, options_.epochs, summary.loss,
        summary.eval ? ", held-out " + MainMetric(*summary.eval).text() : "");
    if (writer_) {
      proto::EpochRecord record = point_.state.trained();
      record.set_epoch(epoch);
      if (summary.eval) set_metrics(record, *summary.eval);
      set_table_sizes(record, fleet_.table_sizes());
      writer_->end_epoch(std::move(record));
      if (control_.on_epoch) control_.on_epoch(summary);
    }

    point_.finish_epoch();
    if (epoch == options_.epochs) {
      point_.state.set_is_last(true);
      fleet_.save_checkpoint(point_.position());
      return;
    }
    // No trainer may train on while trainer 0 is saving the model.
    if (options_.keep_best) fleet_.barrier_worker();
    set_position();
  }

  proto::EpochRecord train_epoch(int64_t epoch) {
    const Clock::time_point start = Clock::now();
    const auto seconds = [start, earlier = point_.state.seconds()] {
      return earlier + std::chrono::duration<double>(Clock::now() - start).count();
    };
    const auto on_step = [&](const PassStep& step) {
      point_.rows = step.progress.front().rows;
      point_.state.set_loss_sum(step.progress.front().loss_sum);
      if (writer_) {
        PassProgress all;
        for (const PassProgress& one : step.progress)
          all = {all.rows + one.rows, all.loss_sum + one.loss_sum};
        writer_->history().record_step(static_cast<double>(all.rows), all.loss_sum);
      }
      point_.state.set_seconds(seconds());
      set_position();
    };
    if (writer_) writer_->history().begin_epoch(epoch, point_.state.seconds());
    PassSummary pass;
    run_profiled(options_, control_, fmt::format("trainer-{}", fleet_.worker_index()), [&] {
      pass = train_from_dataset(fleet_.main_program(), data_.dataset(),
                                {.fetch_list = {model_.loss},
                                 .fetch_handler = on_step,
                                 .thread = options_.threads,
                                 .barrier = false,
                                 .loss_sum = point_.state.loss_sum(),
                                 .precision = options_.precision,
                                 .places = places_for(options_)});
    });
    proto::EpochRecord record = gather_pass(seconds());
    if (epoch == 1) {
      data_.check_first_pass(pass);
      point_.state.set_bad_rows(data_.bad_rows());
    }
    return record;
  }

  // Adds up all trainers' training passes. It is also the barrier that ends them.
  proto::EpochRecord gather_pass(double own_seconds) {
    const Json own = {
        {"rows", point_.rows}, {"seconds", own_seconds}, {"loss_sum", point_.state.loss_sum()}};
    proto::EpochRecord record;
    double rows = 0;
    double loss_sum = 0;
    for (const Json& pass : gather_json(own, fleet_)) {
      rows += pass.at("rows").get<double>();
      loss_sum += pass.at("loss_sum").get<double>();
      if (!writer_) continue;
      proto::EpochRecord::Trainer& trainer = *record.add_trainers();
      trainer.set_rows(pass.at("rows").get<int64_t>());
      trainer.set_seconds(pass.at("seconds").get<double>());
    }
    record.set_loss(loss_sum / rows);
    if (writer_) {
      writer_->history().end_training(rows, loss_sum);
      const Totals& totals = writer_->history().totals();
      point_.state.mutable_totals()->set_examples(totals.examples);
      point_.state.mutable_totals()->set_loss_sum(totals.loss_sum);
      point_.state.mutable_totals()->set_seconds(totals.seconds);
    }
    return record;
  }

  Metrics evaluate_on(JobData& held_out) {
    Evaluation evaluation(schema_);
    const std::vector<std::string> classes = schema_.classes();
    const auto on_step = [&](const PassStep& step) {
      const Tensor& labels = step.batch.feed.at(model_.label.name());
      with_any_type(labels.dtype(), [&]<typename T>(T) {
        const T* label = data<T>(labels);
        for (const Prediction& prediction : predictions_in(step.fetched.front(), classes))
          evaluation.add(prediction, static_cast<double>(*label++));
      });
      set_position();
    };
    set_position();
    infer_from_dataset(prediction_.program(), held_out.dataset(),
                       {.fetch_list = {prediction_},
                        .fetch_handler = on_step,
                        .thread = options_.threads,
                        .barrier = false,
                        .places = places_for(options_)});
    evaluation.gather(fleet_);
    return evaluation.metrics(held_out.bad_rows());
  }

  const TrainOptions& options_;
  const TrainControl& control_;
  DataSchema schema_;
  const ReadyModel& model_;
  Variable prediction_;
  Fleet& fleet_;
  Json identity_;
  JobData data_;
  std::optional<JobData> eval_data_;
  ResumePoint point_;
  std::unique_ptr<OutputWriter> writer_;  // Only trainer 0 has one.
};

}  // namespace

std::optional<TrainSummary> run_trainer(const TrainOptions& options, const TrainControl& control,
                                        const DataSchema& schema, const ReadyModel& model,
                                        Fleet& fleet) {
  // A missing GPU should show before the output is touched.
  for (const Place& place : places_for(options)) Accelerator::at(place);
  const Json identity = agree_on_job(options, fleet);
  OutputFolder output(options.output);
  std::optional<TrainSummary> finished;
  if (fleet.is_first_worker() && !options.output_is_claimed)
    finished = output.claim(identity, options.overwrite);
  if (gather_json(finished.has_value(), fleet).front() == true) {
    if (!finished) return std::nullopt;
    return refresh_finished_job(options, *finished, control.stop);
  }
  const DataSchema agreed = agree_on_schema(schema, fleet);
  if (fleet.is_first_worker()) warn_of_odd_options(options, agreed);
  return EpochLoop(options, control, agreed, model, fleet, identity).run();
}

}  // namespace flotilla::job

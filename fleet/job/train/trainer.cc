#include "flotilla/fleet/job/train/trainer.h"

#include <chrono>

#include "flotilla/fleet/job/output/output_writer.h"
#include "flotilla/fleet/job/output/starting_point.h"
#include "flotilla/fleet/job/records/evaluation.h"
#include "flotilla/fleet/job/records/held_out.h"
#include "flotilla/fleet/job/records/records.h"
#include "flotilla/fleet/job/train/advice.h"
#include "flotilla/fleet/job/train/agreement.h"
#include "flotilla/fleet/job/train/handoff.h"
#include "flotilla/fleet/job/train/identity.h"
#include "flotilla/fleet/job/train/job_data.h"
#include "flotilla/fleet/job/train/job_schema.h"
#include "flotilla/fleet/job/train/profile.h"
#include "flotilla/fleet/job/train/settings.h"
#include "flotilla/pserver/snapshot/value_loader.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/device/accelerator.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/trainer/persistables.h"
#include "flotilla/trainer/scoring/scorer.h"
#include "flotilla/trainer/train_from_dataset.h"

namespace flotilla::job {
namespace {

// What the trainers have settled before they read any rows.
struct AgreedJob {
  Json identity;
  DataSchema schema;
  std::string eval_data;  // A hash of the held-out rows. It is empty if there are none.
  bool is_held_out;
  bool is_afresh;
};

// Trains and evaluates a job's epochs on one trainer.
class EpochLoop {
 public:
  EpochLoop(const TrainOptions& options, const TrainControl& control, AgreedJob job,
            const ReadyModel& model, Fleet& fleet, const OutputFolder& output)
      : options_(options),
        control_(control),
        job_(std::move(job)),
        model_(model),
        prediction_(add_prediction(model, job_.schema)),
        fleet_(fleet),
        output_(output),
        data_(JobData::Use::kTraining, options, job_.schema, fleet) {
    // A bad row should show now, and not after hours of training.
    if (!options.eval_data.paths.empty())
      eval_data_.emplace(JobData::Use::kEvaluation, options, job_.schema, fleet).check_all_rows();
    // The first checkpoint replaces another job's, so the rows must be known to be good by then.
    if (job_.is_afresh && !options.no_checkpoints)
      JobData(JobData::Use::kChecking, options, job_.schema, fleet).check_all_rows();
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
    const std::optional<Position> saved =
        fleet_.resume({checkpoint_inputs(job_.identity), job_.is_afresh});
    point_ = ResumePoint(saved);
    if (saved) point_.take_over(*saved, fleet_.worker_index(), fleet_.worker_num());
    data_.dataset().seek(saved.value_or(Position()));
    follow_dataset();
    const std::string& contents = point_.state.contents();
    if (!contents.empty() && contents != text_at(job_.identity, "contents")) {
      fail(ErrorCode::kConfiguration,
           "the checkpoint in {} is of other data; choose another --output, or pass --overwrite",
           quote(options_.output));
    }
    const int64_t begun_epochs = point_.begun_epochs();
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
    if (fleet_.is_first_worker()) open_writer();
  }

  void follow_dataset() {
    Position position = data_.dataset().position();
    point_.rows = position.rows;
    point_.ranges = std::move(position.ranges);
  }

  void open_writer() {
    const std::map<std::string, std::string> metadata = {{kSchemaKey, job_.schema.serialize()}};
    const auto save = [this, metadata](const OutputFolder& folder) {
      fleet_.save_inference_model(folder.model_path(), model_.inputs, {prediction_},
                                  {.metadata = metadata});
      fleet_.save_persistables(folder.state_path());
    };
    const auto remake = [this, metadata](const OutputFolder& from, const OutputFolder& to) {
      const Program forward = prediction_.program().clone(/*for_test=*/true);
      const Scope scope;
      create_empty_tables(global_block_of(forward), scope);
      load_persistables(from.state_path(), forward, scope);
      save_inference_model(to.model_path(), model_.inputs, {prediction_},
                           {.scope = scope, .metadata = metadata});
    };
    const auto score = [this](const OutputFolder& folder) -> std::optional<Metrics> {
      if (options_.data_sharded && fleet_.worker_num() > 1) return std::nullopt;
      return evaluate(eval_options_for(options_, folder.model_path()));
    };
    writer_ = std::make_unique<OutputWriter>(
        OutputWriter::Run{options_, control_, output_, point_, data_.rows(), job_.eval_data},
        ReportSubject{job_.identity, job_.schema, options_.data, options_.eval_data,
                      job_.is_held_out},
        OutputWriter::Model{save, remake, score});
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
        summary.eval ? fmt::format(", {} {}", evaluation_word(job_.is_held_out),
                                   MainMetric(*summary.eval).text())
                     : "");
    if (writer_) {
      proto::EpochRecord record = point_.state.trained();
      record.set_epoch(epoch);
      if (summary.eval) set_metrics(record, *summary.eval);
      set_table_sizes(record, fleet_.table_sizes());
      writer_->end_epoch(std::move(record));
      if (control_.on_epoch) control_.on_epoch(summary);
    }

    point_.finish_epoch();
    point_.state.set_is_last(epoch == options_.epochs);
    // Its barrier also keeps the other trainers from training on while trainer 0 saves the model.
    fleet_.save_checkpoint(point_.position());
  }

  proto::EpochRecord train_epoch(int64_t epoch) {
    const Clock::time_point start = Clock::now();
    const auto seconds = [start, earlier = point_.state.seconds()] {
      return earlier + std::chrono::duration<double>(Clock::now() - start).count();
    };
    const auto on_step = [&](const PassStep& step) {
      follow_dataset();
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
    Evaluation evaluation(job_.schema);
    const std::vector<std::string> classes = job_.schema.classes();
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
  const AgreedJob job_;
  const ReadyModel& model_;
  Variable prediction_;
  Fleet& fleet_;
  const OutputFolder& output_;
  JobData data_;
  std::optional<JobData> eval_data_;
  ResumePoint point_;
  std::unique_ptr<OutputWriter> writer_;  // Only trainer 0 has one.
};

// Trainer 0 decides how the job starts and what its fingerprint is, and tells the others.
StartingPoint agree_on_start(const TrainOptions& options, Json& identity,
                             const OutputFolder& output, Fleet& fleet) {
  StartingPoint start = StartingPoint::kResume;
  if (fleet.is_first_worker()) {
    if (options.output_is_claimed && identity_from_handoff(options) != identity)
      fail(ErrorCode::kBadData, "the data has changed since the job was launched");
    identity = with_known_fingerprint(output, identity);
    start = starting_point_for(output, identity, options.overwrite);
    if (start != StartingPoint::kFinished) output.mark_report(/*is_unfinished=*/true);
  }
  const Json decision = gather_json({{"start", start}, {"data", identity["data"]}}, fleet).front();
  identity["data"] = decision.at("data");
  return decision.at("start").get<StartingPoint>();
}

}  // namespace

std::optional<TrainSummary> run_trainer(const TrainOptions& options, const TrainControl& control,
                                        const DataSchema& schema, const ReadyModel& model,
                                        Fleet& fleet) {
  // A missing GPU should show before the output is touched.
  for (const Place& place : places_for(options)) Accelerator::at(place);
  const uint64_t sample = agree_on_settings(options, fleet);
  // Reading all the data may take long, so a folder that cannot be used is refused first.
  OutputFolder output(options.output);
  if (fleet.is_first_worker() && !options.output_is_claimed) {
    output.claim();
    if (options.overwrite) output.mark_report(/*is_unfinished=*/true);
  }
  const DataHashes hashes{sample, agree_on_contents(options.data, options.data_sharded, fleet),
                          agree_on_contents(options.eval_data, options.data_sharded, fleet)};
  Json identity = job_identity(options, hashes);
  const StartingPoint start = agree_on_start(options, identity, output, fleet);
  if (start == StartingPoint::kFinished) {
    if (!fleet.is_first_worker()) return std::nullopt;
    return refresh_finished_job(options, identity, fleet.worker_num(), control.stop);
  }
  AgreedJob job{std::move(identity),
                options.output_is_claimed
                    ? schema
                    : complete_schema_for(agree_on_schema(schema, fleet), options, &fleet),
                options.eval_data.paths.empty() ? "" : hash_in_hex(hashes.eval_contents),
                is_held_out(options.eval_data, options.data), start == StartingPoint::kAfresh};
  refuse_drifted_eval_data(job.schema, options, fleet);
  if (fleet.is_first_worker()) warn_of_odd_options(options, job.schema);
  return EpochLoop(options, control, std::move(job), model, fleet, output).run();
}

}  // namespace flotilla::job

#include "flotilla/fleet/job/train/epoch_loop.h"

#include <chrono>

#include "flotilla/fleet/core/fleet_state.h"
#include "flotilla/fleet/job/follow/publisher.h"
#include "flotilla/fleet/job/output/output_writer.h"
#include "flotilla/fleet/job/output/starting_point.h"
#include "flotilla/fleet/job/records/held_out.h"
#include "flotilla/fleet/job/records/records.h"
#include "flotilla/fleet/job/train/agreement.h"
#include "flotilla/fleet/job/train/dead_network_check.h"
#include "flotilla/fleet/job/train/holdout_watch.h"
#include "flotilla/fleet/job/train/job_schema.h"
#include "flotilla/fleet/job/train/scoring_model.h"
#include "flotilla/fleet/job/train/settings.h"
#include "flotilla/fleet/job/train/training_pass.h"
#include "flotilla/fleet/job/tuning/search.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/trainer/train_from_dataset.h"

namespace flotilla::job {
namespace {

class EpochLoop {
 public:
  EpochLoop(const TrainerJob& job, AgreedJob agreed, Fleet& fleet)
      : trainer_(job),
        options_(job.options),
        control_(job.control),
        plan_(job.plan),
        job_(std::move(agreed)),
        model_(job.model),
        scoring_(job, job_.schema, fleet),
        fleet_(fleet),
        output_(job.output),
        data_(JobData::Use::kTraining, options_, job_.schema, fleet,
              batch_size_for(options_, plan_.recipe(), fleet.worker_num())),
        schedule_(schedule_for(options_, plan_, data_.rows())) {
    // A bad row should show now, and not after hours of training.
    if (!options_.eval_data.paths.empty()) {
      eval_data_.emplace(JobData::Use::kEvaluation, options_, for_scoring(job_.schema), fleet)
          .check_all_rows();
    }
    // The first checkpoint replaces another job's, so the rows must be known to be good by then.
    if (job_.is_afresh && !options_.no_checkpoints) check_all_rows();
    if (!schedule_.watches()) return;
    data_.hold_out(schedule_.holdout);
    watch_.emplace(options_, job_.schema, model_.network, data_);
  }

  // A slice that moves, or a trainer that rejoins, goes on alone from its last position. So
  // whatever follows a call of `set_position` must depend only on `point_`, and `resume` must make
  // no collective call after Fleet::resume.
  std::optional<TrainSummary> run() {
    resume();
    trainer_.say_ready(fleet_);
    // The earlier job's run is one period of the tables, which ends here.
    if (!point_.is_resumed && continues_a_job(options_)) fleet_.shrink();
    set_position();
    while (!is_done()) run_epoch(point_.finished_epochs + 1);

    int64_t restarts = point_.state.restarts();
    for (const Json& count : gather_json(point_.state.restarts(), fleet_))
      restarts = std::max(restarts, count.get<int64_t>());
    std::optional<TrainSummary> summary;
    publisher_.reset();
    if (writer_) summary = writer_->finish(restarts);
    // A scheduler does not restart a process that has finished, so none may before the job has.
    fleet_.barrier_worker();
    return summary;
  }

 private:
  using Clock = std::chrono::steady_clock;

  bool is_done() const {
    return point_.finished_epochs >= schedule_.epochs || point_.state.has_stopped();
  }

  void check_all_rows() {
    JobData(JobData::Use::kChecking, options_, job_.schema, fleet_).check_all_rows();
  }

  bool has_slices() const { return options_.strategy.slices != 0; }

  // Slices may share a log, so only the first says what is true of all.
  bool speaks() const { return fleet_.is_first_worker() || !has_slices(); }

  void set_position() { fleet_.set_position(point_.position()); }

  void resume() {
    if (!options_.init_from.empty()) fleet_.load_persistables(initial_state(options_));
    const std::optional<Position> saved =
        fleet_.resume({checkpoint_inputs(job_.identity), job_.is_afresh});
    point_ = ResumePoint(saved);
    if (saved) point_.take_over(*saved, fleet_.worker_index(), fleet_.worker_num());
    data_.dataset().seek(saved.value_or(Position()));
    point_.move_to(data_.dataset().position());
    const std::string& contents = point_.state.contents();
    if (!contents.empty() && contents != text_at(job_.identity, "contents")) {
      fail(ErrorCode::kConfiguration,
           "the checkpoint in {} is of other data; choose another --output, or pass --overwrite",
           quote(options_.output));
    }
    const int64_t begun_epochs = point_.begun_epochs();
    if (begun_epochs > schedule_.epochs && (options_.epochs || !watch_)) {
      fail(
          ErrorCode::kConfiguration,
          "the job in {} has come to epoch {}, and --epochs is {}; raise that, or pass --overwrite",
          quote(options_.output), begun_epochs, schedule_.epochs);
    }
    schedule_.epochs = std::max(schedule_.epochs, begun_epochs);
    // To go on from the end of a finished run, with more epochs, is not a restart. Nor is it to
    // take a slice over.
    const bool takes_over = has_slices() && FleetState::of(fleet_).worker->has_rejoined();
    const bool was_cut_short = saved && !point_.state.is_last() && !takes_over;
    point_.state.set_restarts(
        std::max(restarts_by_launcher(), point_.state.restarts() + (was_cut_short ? 1 : 0)));
    if (!is_done()) point_.state.set_is_last(false);
    if (fleet_.is_first_worker()) open_writer();
  }

  double training_rows(int64_t rows) const {
    return static_cast<double>(rows) * (1 - schedule_.holdout);
  }

  void open_writer() {
    const LeadClaim claim = LeadClaim::of(fleet_, options_.output);
    writer_ = std::make_unique<OutputWriter>(
        OutputWriter::Run{options_, control_, output_, claim, point_, schedule_.epochs,
                          training_rows(data_.rows()), schedule_.watches(), job_.eval_data},
        ReportSubject{job_.identity, job_.schema, options_.data, options_.eval_data,
                      job_.is_held_out, plan_.search(), view_source(fleet_)},
        scoring_.for_writer());
    if (publishes(options_)) start_publishing(claim);
  }

  void start_publishing(const LeadClaim& claim) {
    publisher_ = std::make_unique<Publisher>(
        Publisher::Job{options_.output, scoring_.manifest(), point_.state.run(),
                       publishing_interval_for(options_), claim},
        std::vector{sample_first_rows(eval_data_ ? options_.eval_data : options_.data,
                                      for_scoring(job_.schema), options_.max_bad_rows,
                                      eval_data_ && job_.is_held_out)});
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

    proto::EpochRecord record = point_.state.trained();
    record.set_epoch(epoch);
    EpochDetails details;
    const double loss = judge(record, details);
    if (eval_data_) evaluate_on(*eval_data_, record, details);
    if (speaks()) announce(record);

    const bool is_best = !watch_ || point_.state.best_holdout_epoch() == 0 ||
                         loss < point_.state.best_holdout_loss();
    const int64_t best_epoch = is_best ? epoch : point_.state.best_holdout_epoch();
    const double best_loss = is_best ? loss : point_.state.best_holdout_loss();
    const bool gives_up = epoch - best_epoch >= schedule_.patience;
    const double constant_loss = constant_training_loss(SchemaAccess::of(job_.schema));
    if ((gives_up || epoch == schedule_.epochs) && can_blame_steps() &&
        has_diverged(best_loss, constant_loss))
      fail_diverged(options_, best_loss, constant_loss);
    if (writer_) {
      if (watch_ && is_best && !record.is_constant())
        details.contributions = watch_->contributions();
      set_table_sizes(record, fleet_.table_sizes());
      const EpochSummary summary = summary_of(record);
      writer_->end_epoch(std::move(record), details, is_best);
      if (control_.on_epoch) control_.on_epoch(summary);
    }

    point_.finish_epoch();
    if (watch_) {
      point_.state.set_best_holdout_epoch(best_epoch);
      point_.state.set_best_holdout_loss(best_loss);
      point_.state.set_has_stopped(gives_up);
    }
    if (gives_up && epoch < schedule_.epochs && speaks())
      log(LogLevel::kInfo, "training stops, since no epoch has improved on epoch {}", best_epoch);
    point_.state.set_is_last(is_done());
    // Its barrier also keeps the other trainers from training on while trainer 0 saves the model.
    if (is_done()) {
      fleet_.save_checkpoint(point_.position());
    } else {
      fleet_.begin_checkpoint(point_.position());
    }
  }

  // Weights from elsewhere may start far off, and small steps then take long to mend them. With
  // `keep_best`, an earlier epoch's model may be sound.
  bool can_blame_steps() const {
    const double usual_rate = learning_rate_for({.optimizer = options_.optimizer});
    return !options_.keep_best &&
           (options_.init_from.empty() || learning_rate_for(options_) > usual_rate);
  }

  // Held-out rows would show a dead network, and a linear part would go on learning beside it.
  bool may_die_unseen() const {
    return !parts_of(options_.model.name).linear && !watch_ && !plan_.has_search() &&
           !options_.keep_best && !options_.no_shuffle;
  }

  void evaluate_on(JobData& data, proto::EpochRecord& record, EpochDetails& details) {
    set_position();
    Evaluation evaluation = scoring_.evaluate(data, record, [&] { set_position(); });
    set_metrics(record, evaluation.metrics(data.bad_rows()));
    details.curves = evaluation.curves();
  }

  // Fills in what held-out training rows say of the epoch. Returns the loss that it is judged by.
  double judge(proto::EpochRecord& record, EpochDetails& details) {
    if (plan_.has_search() && record.epoch() == schedule_.epochs) {
      *record.mutable_holdout() = plan_.search().holdout();
      record.set_is_constant(plan_.search().is_constant());
      set_position();
      scoring_.set_offsets(record);
    }
    if (!watch_) return record.loss();
    HoldoutWatch& watch = *watch_;
    set_position();
    HoldoutWatch::Verdict verdict = watch.judge(fleet_);
    *record.mutable_holdout() = metrics_message(verdict.metrics);
    record.set_is_constant(verdict.is_constant);
    details.curves = std::move(verdict.curves);
    details.holdout_loss = verdict.loss;
    return verdict.loss;
  }

  static EpochSummary summary_of(const proto::EpochRecord& record) {
    EpochSummary summary{record.epoch(), record.loss(), metrics_of(record)};
    if (record.has_holdout()) summary.holdout = metrics_from(record.holdout());
    return summary;
  }

  void announce(const proto::EpochRecord& record) const {
    const EpochSummary summary = summary_of(record);
    std::string text = fmt::format("epoch {} of {}{}: loss {:.5f}", summary.epoch,
                                   watch_ ? "at most " : "", schedule_.epochs, summary.loss);
    if (watch_ && summary.holdout) text += ", holdout " + MainMetric(*summary.holdout).text();
    if (summary.eval) {
      warn_of_one_class(*summary.eval);
      text +=
          fmt::format(", {} {}", evaluation_word(job_.is_held_out), metrics_text(*summary.eval));
    }
    log(LogLevel::kInfo, "{}", text);
  }

  // Trainer 0 scores its held-out rows a few times within an epoch, for the report's curve.
  int64_t rows_between_looks(double own_rows) const {
    constexpr double kMostLooks = 8;
    const double looks = std::min(kMostLooks, std::floor(0.1 / schedule_.holdout));
    return static_cast<int64_t>(own_rows / std::max(looks, 1.0)) + 1;
  }

  proto::EpochRecord train_epoch(int64_t epoch) {
    const Clock::time_point start = Clock::now();
    const bool is_resumed = point_.rows != 0 || data_.dataset().position().ranges.has_value();
    const auto seconds = [start, earlier = point_.state.seconds()] {
      return earlier + std::chrono::duration<double>(Clock::now() - start).count();
    };
    const double own_rows = options_.data_sharded
                                ? training_rows(data_.dataset().row_count())
                                : training_rows(data_.rows()) / fleet_.worker_num();
    const ObjectiveFeed objective_feed(job_.schema);
    const auto complete_batch = [&](Batch& batch) {
      const double middle = static_cast<double>(point_.rows) + static_cast<double>(batch.rows) / 2;
      objective_feed.complete(batch, step_factor_for(plan_.recipe(), middle / own_rows));
    };
    std::vector<Variable> fetch_list = {model_.objective.loss};
    if (may_die_unseen()) fetch_list.push_back(model_.network.logits);
    const auto on_step = [&](const PassStep& step) {
      if (step.fetched.size() > 1) dead_network_.add(step.fetched.back());
      const int64_t rows_before = point_.rows;
      point_.move_to(data_.dataset().position());
      point_.state.set_loss_sum(step.progress.front().loss_sum);
      if (writer_) {
        PassProgress all;
        for (const PassProgress& one : step.progress)
          all = {all.rows + one.rows, all.loss_sum + one.loss_sum};
        const int64_t period = watch_ ? rows_between_looks(own_rows) : INT64_MAX;
        const bool looks = point_.rows / period != rows_before / period;
        writer_->history().record_step(static_cast<double>(all.rows), all.loss_sum,
                                       looks && watch_ ? watch_->own_loss() : std::nullopt);
      }
      if (publisher_) publisher_->check();
      point_.state.set_seconds(seconds());
      set_position();
    };
    if (writer_) writer_->history().begin_epoch(epoch, point_.state.seconds());
    const PassSummary pass = run_training_pass(options_, control_, fleet_, data_.dataset(),
                                               {.fetch_list = fetch_list,
                                                .fetch_handler = on_step,
                                                .loss_sum = point_.state.loss_sum(),
                                                .repeats_rows = epoch > 1 && !plan_.is_early(),
                                                .complete_batch = complete_batch});
    if (epoch == schedule_.epochs && dead_network_.has_died()) {
      fail(ErrorCode::kBadData,
           "training diverged: the network's ReLUs have switched off, so it gives nearly all rows "
           "the same score; the learning rate was {:g}, so try a lower --learning-rate{}",
           learning_rate_for(options_),
           options_.strategy.mode == Mode::kSync ? "" : ", or --mode sync");
    }
    proto::EpochRecord record = gather_pass(seconds());
    if (epoch == 1) {
      if (!data_.check_first_pass(pass, is_resumed)) check_all_rows();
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

  const TrainerJob& trainer_;
  const TrainOptions& options_;
  const TrainControl& control_;
  const TrainingPlan& plan_;
  const AgreedJob job_;
  const TrainingModel& model_;
  ScoringModel scoring_;
  Fleet& fleet_;
  const OutputFolder& output_;
  JobData data_;
  Schedule schedule_;
  std::optional<JobData> eval_data_;
  std::optional<HoldoutWatch> watch_;
  DeadNetworkCheck dead_network_;
  ResumePoint point_;
  std::unique_ptr<OutputWriter> writer_;  // Only trainer 0 has these two.
  std::unique_ptr<Publisher> publisher_;
};

}  // namespace

std::optional<TrainSummary> run_epochs(const TrainerJob& job, AgreedJob agreed, Fleet& fleet) {
  return EpochLoop(job, std::move(agreed), fleet).run();
}

}  // namespace flotilla::job

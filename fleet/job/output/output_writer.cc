#include "flotilla/fleet/job/output/output_writer.h"

#include <random>
#include "flotilla/fleet/job/output/starting_point.h"
#include "flotilla/fleet/job/records/evaluation.h"
#include "flotilla/fleet/job/records/held_out.h"
#include "flotilla/fleet/job/records/records.h"
#include "flotilla/pserver/checkpoint/files.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla::job {
namespace {

MainMetric main_metric_of(const proto::EpochRecord& record) {
  return MainMetric(metrics_of(record).value_or(Metrics()));
}

// An epoch that was not evaluated is neither worse nor better than another. Both must have been
// scored on the same rows.
bool is_worse_epoch(const proto::EpochRecord& one, const proto::EpochRecord& other) {
  return one.has_eval() && other.has_eval() &&
         main_metric_of(one).value > main_metric_of(other).value;
}

}  // namespace

OutputWriter::OutputWriter(const Run& run, const ReportSubject& subject, Model model)
    : options_(run.options),
      output_(run.output),
      claim_(run.claim),
      identity_(subject.job),
      is_held_out_(subject.is_held_out),
      is_watched_(run.is_watched),
      state_(run.resume.state),
      eval_data_(run.eval_data),
      model_(std::move(model)) {
  const bool has_checkpoints = !checkpoints_in(output_.checkpoints_path()).empty();
  const bool is_resumed = run.resume.is_resumed;
  if (!is_resumed) {
    if (!has_checkpoints && claim_.is_current()) output_.remove_drafts();
    std::random_device random;
    state_.set_run(std::uniform_int_distribution<uint64_t>(1)(random));
    if (!options_.overwrite && (output_.holds_a_result() || exists(output_.history_path()))) {
      log(LogLevel::kWarning,
          "there is no checkpoint in {} to go on from, so training starts again",
          quote(options_.output));
    }
  }
  state_.set_overwrites(options_.overwrite);
  state_.set_contents(text_at(identity_, "contents"));
  const OutputFolder draft = output_.draft(state_.run());
  make_folders(draft.path());

  // The history goes straight into the output folder, unless that would replace an earlier run's.
  if (!is_resumed && (has_checkpoints || output_.holds_a_result()) && claim_.is_current())
    write_whole_file(draft.history_path(), "");
  const bool uses_draft = output_.holds_a_result() || exists(draft.history_path());
  history_ =
      std::make_unique<History>(OutputFolder((uses_draft ? draft : output_).path()), claim_,
                                subject, run.epochs, run.epoch_rows, run.control.on_progress);
  if (is_resumed) history_->resume(run.resume, output_, eval_data_);

  kept_ = std::make_unique<KeptModel>(draft, claim_);
  if (!kept_->exists() && state_.has_best()) adopt_best_model(run.resume);
  if (options_.keep_best) score_kept_model_again();
}

// Returns whether the record's score is known to be of this run's held-out rows.
bool OutputWriter::is_current(const proto::EpochRecord& record) const {
  return record.eval_data() == eval_data_;
}

// The best model of a job that has finished once is in the output folder itself.
void OutputWriter::adopt_best_model(const ResumePoint& resume) {
  const proto::EpochRecord& best = state_.best();
  const std::optional<TrainSummary> summary = output_.summary();
  const bool holds_best = is_same_training(output_.job(), identity_) &&
                          (!summary || summary->model_epoch == best.epoch());
  const bool has_model = holds_best && output_.has_whole_model();
  const bool has_state = holds_best && output_.has_whole_state();
  if (has_model && has_state) {
    kept_->replace(best, [](const OutputFolder&) {});
  } else if (best.epoch() == resume.finished_epochs && !resume.is_within_epoch()) {
    keep(best);
  } else if (has_state) {
    kept_->replace(best, [&](const OutputFolder& folder) { model_.remake(output_, folder, best); });
  } else if (has_model) {
    kept_->replace(best, [](const OutputFolder&) {});
    log(LogLevel::kWarning,
        "the model of epoch {} is kept, but its state/ is gone, which --init-from would need",
        best.epoch());
  } else if (output_.has_whole_model() && !options_.overwrite) {
    fail(ErrorCode::kConfiguration,
         "the best epoch was {}, but job.json and summary.json do not show that the model in {} is "
         "that epoch's; keep that model, or pass --overwrite to train again",
         best.epoch(), quote(options_.output));
  } else {
    log(LogLevel::kWarning, "the best epoch's model is gone from {}, so a later epoch's is kept",
        quote(options_.output));
  }
}

// The held-out rows may have changed since the kept model was scored.
void OutputWriter::score_kept_model_again() {
  // Only a saved model's rows can be grouped.
  const bool lacks_groups = !options_.group.empty() && !kept_->record().eval().has_grouped_auc();
  if (!kept_->exists() || (is_current(kept_->record()) && !lacks_groups)) return;
  const OutputFolder saved = kept_->folder();
  proto::EpochRecord record = kept_->record();
  if (const auto metrics =
          model_.score(exists(saved.model_path() / kModelFile) ? saved : output_)) {
    set_metrics(record, *metrics);
    record.set_eval_data(eval_data_);
    kept_->amend(record);
    if (state_.has_best()) *state_.mutable_best() = record;
  } else if (record.eval_data().empty()) {
    return;  // An early release did not say which rows it used, and is taken at its word.
  } else if (options_.keep_best) {
    fail(ErrorCode::kConfiguration,
         "the best model in {} was chosen on other --eval-data; choose another --output",
         quote(options_.output));
  } else {
    record.clear_eval();
    kept_->amend(record);
  }
}

void OutputWriter::end_epoch(proto::EpochRecord record, const EpochDetails& details, bool is_best) {
  record.set_eval_data(eval_data_);
  history_->record_epoch(record, details);
  record.clear_trainers();
  if (!identity_.contains("holdout") && is_current(state_.previous()) &&
      is_worse_epoch(record, state_.previous())) {
    log(LogLevel::kWarning, "{} {} is worse than the {:.5f} of the epoch before{}",
        evaluation_word(is_held_out_), main_metric_of(record).text(),
        main_metric_of(state_.previous()).value,
        options_.keep_best ? ""
                           : "; if it is overfitting, leave out --holdout 0, or pass --keep-best");
  }
  if (options_.keep_best || is_watched_) keep_if_best(record, is_best);
  *state_.mutable_previous() = std::move(record);
}

// After a crash an epoch may be judged again, when the servers have long moved on from it. It must
// then be strictly better to replace the model that was kept.
void OutputWriter::keep_if_best(const proto::EpochRecord& record, bool is_best) {
  const proto::EpochRecord& best = kept_->record();
  const bool is_judged_again = kept_->exists() && best.epoch() >= record.epoch();
  if (!is_watched_) {
    is_best = is_judged_again ? is_worse_epoch(best, record) : !is_worse_epoch(record, best);
  } else if (is_judged_again) {
    is_best = MainMetric(metrics_from(record.holdout())).value <
              MainMetric(metrics_from(best.holdout())).value;
  }
  if (is_best || !kept_->exists()) keep(record);
  *state_.mutable_best() = kept_->record();
}

void OutputWriter::keep(const proto::EpochRecord& record) {
  kept_->replace(record, [&](const OutputFolder& folder) { model_.save(folder, record); });
}

TrainSummary OutputWriter::finish(int64_t restarts) {
  if (!(options_.keep_best || is_watched_) || !kept_->exists()) keep(state_.previous());
  if (!eval_data_.empty()) score_kept_model_again();
  const proto::EpochRecord& kept = kept_->record();
  const Totals totals = history_->totals();
  history_->finish(kept);
  history_.reset();
  TrainSummary summary{.examples = static_cast<int64_t>(totals.examples),
                       .train_seconds = totals.seconds,
                       .examples_per_second = totals.examples / totals.seconds,
                       .restarts = restarts,
                       .bad_rows = state_.bad_rows(),
                       .model_epoch = kept.epoch(),
                       .tables = table_sizes_of(kept),
                       .eval = metrics_of(kept),
                       .eval_is_held_out = is_held_out_};
  if (kept.has_holdout()) summary.holdout = metrics_from(kept.holdout());
  summary.found_signal = !kept.is_constant();
  if (!claim_.is_current()) return summary;
  output_.finish(identity_, output_.draft(state_.run()), kept_->folder(), summary);
  if (options_.overwrite && options_.no_checkpoints) output_.discard_checkpoints();
  announce(summary);
  return summary;
}

void OutputWriter::announce(const TrainSummary& summary) const {
  log(LogLevel::kInfo, "trained on {} examples in {:.1f} s ({} a second)",
      with_commas(static_cast<double>(summary.examples)), summary.train_seconds,
      with_commas(summary.examples_per_second));
  if (!summary.found_signal) {
    log(LogLevel::kWarning,
        "training found no signal: on held-out rows the model did no better than a constant, so it "
        "predicts the base rate for every row");
  }
  log(LogLevel::kInfo, "the model of epoch {}{} is in {}; see {}", summary.model_epoch,
      summary.eval
          ? fmt::format(", with {} {},", evaluation_word(is_held_out_), metrics_text(*summary.eval))
          : "",
      printable(output_.model_path().native()), printable(output_.report_path().native()));
}

}  // namespace flotilla::job

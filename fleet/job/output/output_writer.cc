#include "flotilla/fleet/job/output/output_writer.h"

#include "flotilla/fleet/job/records/evaluation.h"
#include "flotilla/fleet/job/records/records.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla::job {
namespace {

MainMetric main_metric_of(const proto::EpochRecord& record) {
  return MainMetric(metrics_of(record).value_or(Metrics()));
}

// An epoch that was not evaluated is neither worse nor better than another.
bool is_worse_epoch(const proto::EpochRecord& one, const proto::EpochRecord& other) {
  return one.has_eval() && other.has_eval() &&
         main_metric_of(one).is_worse_than(main_metric_of(other));
}

}  // namespace

OutputWriter::OutputWriter(const TrainOptions& options, const TrainControl& control,
                           const ReportSubject& subject, int64_t epoch_rows, ResumePoint& resume,
                           SaveModel save_model)
    : options_(options),
      output_(options.output),
      identity_(subject.job),
      state_(resume.state),
      save_model_(std::move(save_model)) {
  if (!resume.is_resumed) remove_folder(output_.draft().path());
  const Json finished_job = output_.job();
  const bool holds_this_job =
      finished_job.is_object() && checkpoint_inputs(finished_job) == checkpoint_inputs(identity_);
  kept_ = std::make_unique<KeptModel>(
      output_, holds_this_job && state_.has_best() ? &state_.best() : nullptr);
  if (!kept_->exists() && state_.has_best()) {
    log(LogLevel::kWarning, "the best epoch's model is gone from {}, so a later epoch's is kept",
        quote(options_.output));
  }
  if (!resume.is_resumed && !options_.overwrite &&
      (holds_this_job || exists(output_.history_path()))) {
    log(LogLevel::kWarning, "there is no checkpoint in {} to go on from, so training starts again",
        quote(options_.output));
  }
  history_ = std::make_unique<History>(
      finished_job.is_object() ? output_.draft() : OutputFolder(output_.path()), subject,
      options_.epochs, epoch_rows, control.on_progress);
  if (resume.is_resumed) history_->resume(resume, output_);
}

void OutputWriter::end_epoch(proto::EpochRecord record) {
  history_->record_epoch(record);
  record.clear_trainers();
  if (is_worse_epoch(record, state_.previous())) {
    log(LogLevel::kWarning, "held-out {} is worse than the {:.5f} of the epoch before{}",
        main_metric_of(record).text(), main_metric_of(state_.previous()).value,
        options_.keep_best ? ""
                           : "; if it is overfitting, train for fewer epochs or pass --keep-best");
  }
  if (options_.keep_best) keep_if_best(record);
  *state_.mutable_previous() = std::move(record);
}

// After a crash an epoch may be judged again, when the servers have long moved on from it. It must
// then be strictly better to replace the model that was kept.
void OutputWriter::keep_if_best(const proto::EpochRecord& record) {
  const proto::EpochRecord& best = kept_->record();
  const bool is_judged_again = kept_->exists() && best.epoch() >= record.epoch();
  if (is_judged_again ? is_worse_epoch(best, record) : !is_worse_epoch(record, best))
    kept_->replace(record, save_model_);
  *state_.mutable_best() = kept_->record();
}

TrainSummary OutputWriter::finish(int64_t restarts) {
  if (!options_.keep_best || !kept_->exists()) kept_->replace(state_.previous(), save_model_);
  const proto::EpochRecord& kept = kept_->record();
  const Totals totals = history_->totals();
  history_->finish();
  history_.reset();
  TrainSummary summary{.examples = static_cast<int64_t>(totals.examples),
                       .train_seconds = totals.seconds,
                       .examples_per_second = totals.examples / totals.seconds,
                       .restarts = restarts,
                       .bad_rows = state_.bad_rows(),
                       .model_epoch = kept.epoch(),
                       .tables = table_sizes_of(kept),
                       .eval = metrics_of(kept)};
  output_.finish(identity_, kept_->folder(), summary);
  log(LogLevel::kInfo, "trained on {} examples in {:.1f} s ({} a second)",
      with_commas(totals.examples), totals.seconds, with_commas(summary.examples_per_second));
  log(LogLevel::kInfo, "the model of epoch {}{} is in {}; see {}", kept.epoch(),
      kept.has_eval() ? ", with held-out " + main_metric_of(kept).text() + "," : "",
      printable(output_.model_path().native()), printable(output_.report_path().native()));
  return summary;
}

}  // namespace flotilla::job

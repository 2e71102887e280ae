#include "flotilla/deploy/cli/train/outcome.h"

#include "flotilla/deploy/cli/evaluation.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla {

JobOutcome::JobOutcome(const TrainOptions& options, const ReportSubject& subject,
                       int64_t epoch_rows, Bookmark& bookmark, SaveModel save_model)
    : options_(options),
      output_(options.output),
      job_(subject.job),
      bookmark_(bookmark),
      save_model_(std::move(save_model)) {
  if (!bookmark_.is_resumed()) remove_folder(output_.draft().path());
  const bool is_ours =
      output_.job().is_object() && checkpoint_inputs(output_.job()) == checkpoint_inputs(job_);
  kept_ = std::make_unique<KeptModel>(output_, is_ours ? bookmark_.note("best") : Json());
  if (kept_->record().is_null() && !bookmark_.note("best").is_null()) {
    log(LogLevel::kWarning, "the best epoch's model is gone from {}, so a later epoch's is kept",
        quote(options_.output));
  }
  if (!bookmark_.is_resumed() && !options_.overwrite &&
      (is_ours || exists(output_.history_path()))) {
    log(LogLevel::kWarning, "there is no checkpoint in {} to go on from, so training starts again",
        quote(options_.output));
  }
  history_ = std::make_unique<History>(
      output_.job().is_object() ? output_.draft() : OutputFolder(output_.path()), subject,
      options_.epochs, epoch_rows);
  if (bookmark_.is_resumed()) history_->resume(bookmark_, output_);
}

void JobOutcome::end_epoch(int64_t epoch, Json record) {
  history_->record_epoch(record);
  record["epoch"] = epoch;
  record.erase("trainers");
  const auto is_worse_than = [&](const Json& other) {
    return record.contains("eval") && other.contains("eval") &&
           Headline(record["eval"]).is_worse_than(Headline(other["eval"]));
  };
  if (const Json previous = bookmark_.note("previous"); is_worse_than(previous)) {
    log(LogLevel::kWarning, "held-out {} is worse than the {:.5f} of the epoch before{}",
        Headline(record["eval"]).text(), Headline(previous["eval"]).value,
        options_.keep_best ? ""
                           : "; if it is overfitting, train for fewer epochs or pass --keep-best");
  }
  if (options_.keep_best) {
    // An epoch may be judged again after a crash, when the servers have long moved on from it.
    const Json& best = kept_->record();
    const bool is_again = best.is_object() && best.at("epoch") >= epoch;
    if (is_again ? Headline(best.at("eval")).is_worse_than(Headline(record["eval"]))
                 : !is_worse_than(best))
      kept_->replace(record, save_model_);
    bookmark_.set_note("best", kept_->record());
  }
  bookmark_.set_note("previous", std::move(record));
}

void JobOutcome::finish(int64_t restarts) {
  if (!options_.keep_best || kept_->record().is_null())
    kept_->replace(bookmark_.note("previous"), save_model_);
  const Json& kept = kept_->record();
  const double examples = history_->examples();
  const double seconds = history_->seconds();
  history_->write_report();
  history_.reset();
  Json summary = {{"examples", static_cast<int64_t>(examples)},
                  {"train_seconds", seconds},
                  {"examples_per_second", examples / seconds},
                  {"restarts", restarts},
                  {"bad_rows", bookmark_.note("bad_rows")},
                  {"model_epoch", kept.at("epoch")},
                  {"tables", kept.at("tables")}};
  if (kept.contains("eval")) summary["eval"] = kept["eval"];
  output_.finish(job_, kept_->folder(), summary);
  log(LogLevel::kInfo, "trained on {} examples in {:.1f} s ({} a second)", with_commas(examples),
      seconds, with_commas(examples / seconds));
  log(LogLevel::kInfo, "the model of epoch {}{} is in {}; see {}", kept["epoch"].dump(),
      kept.contains("eval") ? ", with held-out " + Headline(kept["eval"]).text() + "," : "",
      printable(output_.model_path().native()), printable(output_.report_path().native()));
  // A launcher prints it once, however often it restarts the job.
  if (!options_.output_is_claimed) print_result(json_text(summary));
}

}  // namespace flotilla

#include "flotilla/fleet/job/train/follow_loop.h"

#include <chrono>
#include <random>
#include <thread>

#include "flotilla/fleet/job/follow/file_history.h"
#include "flotilla/fleet/job/follow/publisher.h"
#include "flotilla/fleet/job/records/records.h"
#include "flotilla/fleet/job/records/resume_point.h"
#include "flotilla/fleet/job/train/agreement.h"
#include "flotilla/fleet/job/train/file_source.h"
#include "flotilla/fleet/job/train/follow_plan.h"
#include "flotilla/fleet/job/train/job_schema.h"
#include "flotilla/fleet/job/train/scoring_model.h"
#include "flotilla/fleet/job/train/settings.h"
#include "flotilla/fleet/job/train/shared_file.h"
#include "flotilla/fleet/job/train/training_pass.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/tensor/byte_tensor.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/train_from_dataset.h"

namespace flotilla::job {
namespace {

constexpr std::chrono::milliseconds kIdlePeriod{50};

// A position counts the files as its epochs. A slice that moves goes on alone from its last
// position. If that names a shared file, it goes on with that file, and otherwise with an order.
class FollowLoop {
 public:
  FollowLoop(const TrainerJob& job, Fleet& fleet)
      : job_(job), options_(job.options), fleet_(fleet), scoring_(job, job.draft, fleet) {}

  [[noreturn]] void run() {
    resume();
    job_.say_ready(fleet_);
    if (point_.state.has_shared_file()) {
      if (source_) next_file_ = source_->next();
      take_file(SharedFile(point_.state.shared_file()), JobData::Sharing::kAlone);
    }
    while (true) {
      const Order order = agree_on_order();
      if (order.kind == Order::kTrain) {
        take_file(order.file, JobData::Sharing::kTogether);
      } else if (order.kind == Order::kSkip) {
        finish_file();
      } else if (order.kind == Order::kSave) {
        fleet_.begin_checkpoint(point_.position());
      } else {
        set_position();
        if (fleet_.is_first_worker()) std::this_thread::sleep_for(kIdlePeriod);
      }
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  // What trainer 0 tells all trainers to do next.
  struct Order {
    enum Kind : char { kWait, kSave, kTrain, kSkip };

    Kind kind = kWait;
    SharedFile file = {};  // The one to train on.
  };

  void set_position() {
    if (publisher_) publisher_->check();
    fleet_.set_position(point_.position());
  }

  void resume() {
    if (!options_.init_from.empty()) fleet_.load_persistables(initial_state(options_));
    Json start;
    if (fleet_.is_first_worker()) {
      const FollowedRun followed(job_.output);
      std::random_device random;
      start = {{"run", followed.run},
               {"inputs", followed.inputs},
               {"start", std::uniform_int_distribution<uint64_t>(1)(random)},
               {"afresh", followed.replaces_checkpoints_in(job_.output)}};
    }
    start = gather_json(start, fleet_).front();
    resumed_ = fleet_.resume({start.at("inputs"), start.at("afresh")});
    point_ = ResumePoint(resumed_);
    point_.state.set_run(start.at("run"));
    if (resumed_) point_.take_over(*resumed_, fleet_.worker_index(), fleet_.worker_num());
    // A slice that has moved is given the same number again. After a restart, all share anew.
    const bool has_moved = point_.state.start() == start.at("start");
    if (!has_moved) point_.state.clear_shared_file();
    point_.state.set_start(start.at("start"));
    // The others may be waiting for this slice to take part in a checkpoint.
    if (has_moved) set_position();
    if (fleet_.is_first_worker()) lead(has_moved);
  }

  void lead(bool has_moved) {
    const LeadClaim claim = LeadClaim::of(fleet_, options_.output);
    has_unsaved_files_ = has_moved;
    source_ = std::make_unique<FileSource>(options_, job_.draft, claim, point_.state.run(),
                                           point_.finished_epochs, point_.state.is_scored());
    history_ =
        std::make_unique<FileHistory>(job_.output.history_path(), claim, point_.finished_epochs);
    publisher_ = std::make_unique<Publisher>(
        Publisher::Job{options_.output, scoring_.manifest(), point_.state.run(),
                       publishing_interval_for(options_), claim},
        has_eval_data()
            ? std::vector{sample_first_rows(list_files(options_.eval_data), for_scoring(job_.draft),
                                            options_.max_bad_rows, /*is_held_out=*/true)}
            : source_->latest_samples(QualityGate::kLatestSamples, *history_));
    log(LogLevel::kInfo, "following {}, with {} files done; versions go to {}",
        quote(options_.data.paths.front()), point_.finished_epochs,
        printable(job_.output.published_path().native()));
  }

  bool has_eval_data() const { return !options_.eval_data.paths.empty(); }

  Order agree_on_order() {
    const Order own = fleet_.is_first_worker() ? decide() : Order();
    const Tensor first =
        fleet_.all_gather(tensor_of_bytes(char{own.kind} + own.file.SerializeAsString())).front();
    const std::string_view bytes = bytes_in_tensor(first);
    Order order{static_cast<Order::Kind>(bytes.at(0))};
    if (!order.file.ParseFromString(std::string(bytes.substr(1))))
      fail(ErrorCode::kBadData, "trainer 0's order is damaged");
    return order;
  }

  // While there are files to train on, checkpoints come by time. Otherwise the last is begun here.
  Order decide() {
    if (!next_file_) next_file_ = source_->next();
    if (next_file_) {
      has_unsaved_files_ = true;
      if (!next_file_->name) return {Order::kSkip};
      return {Order::kTrain,
              describe_shared_file(options_, *next_file_->name, next_file_->checked)};
    }
    const std::chrono::duration<double> interval(checkpoint_options_for(options_).every_seconds);
    if (!has_unsaved_files_ || (last_save_ && Clock::now() < *last_save_ + interval)) return {};
    has_unsaved_files_ = false;
    last_save_ = Clock::now();
    return {Order::kSave};
  }

  void take_file(const SharedFile& file, JobData::Sharing sharing) {
    expect_same_file(options_, file);
    if (next_file_ && next_file_->name && !has_eval_data())
      publisher_->add(std::move(next_file_->sample));
    *point_.state.mutable_shared_file() = file;
    DataFiles opened;
    try {
      opened = open_shared_file(options_, file, next_file_ ? next_file_->checked : DataFiles());
      score_and_train(file.name(), opened, sharing);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kCancelled || error.code() == ErrorCode::kPeerLost) throw;
      expect_same_file(options_, file);
      expect_same_output(file, opened);
      throw;
    }
    finish_file();
  }

  void score_and_train(const std::string& name, const DataFiles& opened, JobData::Sharing sharing) {
    TrainOptions reading = options_;
    reading.data = reading.eval_data = opened;
    if (!point_.state.is_scored())
      score(name, reading, std::exchange(sharing, JobData::Sharing::kTogether));
    const Clock::time_point start = Clock::now();
    train(reading, sharing);

    double rows = 0;
    double loss_sum = 0;
    for (const Json& pass : gather_json({point_.rows, point_.state.loss_sum()}, fleet_)) {
      rows += pass.at(0).get<double>();
      loss_sum += pass.at(1).get<double>();
    }
    proto::TrainingTotals& totals = *point_.state.mutable_totals();
    totals.set_examples(totals.examples() + rows);
    totals.set_seconds(totals.seconds() +
                       std::chrono::duration<double>(Clock::now() - start).count());
    proto::EpochRecord record = point_.state.previous();
    record.set_epoch(point_.finished_epochs + 1);
    record.set_loss(loss_sum / rows);
    if (history_) history_->add(name, record, totals);
    if (job_.control.on_epoch && history_)
      job_.control.on_epoch({record.epoch(), record.loss(), metrics_of(record)});
  }

  void score(const std::string& name, const TrainOptions& reading, JobData::Sharing sharing) {
    JobData data(JobData::Use::kEvaluation, reading, for_scoring(job_.draft), fleet_,
                 /*batch_size=*/0, sharing);
    set_position();
    const Metrics metrics = scoring_.evaluate(data, {}, [&] { set_position(); }).metrics();
    set_metrics(*point_.state.mutable_previous(), metrics);
    point_.state.set_is_scored(true);
    if (!fleet_.is_first_worker()) return;
    log(LogLevel::kInfo, "file {}, {}, has {} rows; before training on it, {}",
        point_.finished_epochs + 1, quote(name), with_commas(static_cast<double>(metrics.rows)),
        metrics_text(metrics));
  }

  void train(const TrainOptions& reading, JobData::Sharing sharing) {
    JobData data(JobData::Use::kTraining, reading, job_.draft, fleet_,
                 batch_size_for(options_, job_.plan.recipe(), fleet_.worker_num()), sharing);
    Dataset& dataset = data.dataset();
    dataset.seek(resumed_.value_or(point_.position()));
    const auto follow_dataset = [&] {
      point_.move_to(dataset.position());
      set_position();
    };
    follow_dataset();
    const ObjectiveFeed objective_feed(job_.draft);
    const auto on_step = [&](const PassStep& step) {
      point_.state.set_loss_sum(step.progress.front().loss_sum);
      follow_dataset();
    };
    run_training_pass(options_, job_.control, fleet_, dataset,
                      {.fetch_list = {job_.model.objective.loss},
                       .fetch_handler = on_step,
                       .loss_sum = point_.state.loss_sum(),
                       .complete_batch = [&](Batch& batch) { objective_feed.complete(batch, 1); }});
  }

  void finish_file() {
    resumed_.reset();
    next_file_.reset();
    point_.finish_epoch();
    point_.state.clear_is_scored();
    point_.state.clear_shared_file();
    set_position();
  }

  const TrainerJob& job_;
  const TrainOptions& options_;
  Fleet& fleet_;
  ScoringModel scoring_;
  ResumePoint point_;
  std::optional<Position> resumed_;  // It is kept until the file that it is in has been finished.

  // Only trainer 0, or slice 0, has these.
  std::unique_ptr<FileSource> source_;
  // It is kept until it is finished, since a slice that has moved may first repeat other orders.
  std::optional<FileSource::Next> next_file_;
  std::unique_ptr<FileHistory> history_;
  std::unique_ptr<Publisher> publisher_;
  bool has_unsaved_files_ = false;
  std::optional<Clock::time_point> last_save_;
};

}  // namespace

void follow_folder(const TrainerJob& job, Fleet& fleet) { FollowLoop(job, fleet).run(); }

}  // namespace flotilla::job

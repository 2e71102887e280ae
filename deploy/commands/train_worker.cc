#include "flotilla/deploy/commands/train_worker.h"

#include <chrono>
#include <cmath>

#include "flotilla/deploy/commands/commands.h"
#include "flotilla/deploy/commands/output_folder.h"
#include "flotilla/deploy/commands/scoring.h"
#include "flotilla/deploy/commands/train_job.h"
#include "flotilla/runtime/hash.h"
#include "flotilla/runtime/log.h"
#include "flotilla/runtime/parallel_executor.h"
#include "flotilla/trainer/data/shared_lines.h"

namespace flotilla {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kProgressPeriod{10};

class TrainWorker {
 public:
  TrainWorker(const TrainOptions& options, const ClickModel& model, Fleet& fleet)
      : options_(options),
        model_(model),
        fleet_(fleet),
        files_(list_files(options.data)),
        eval_files_(list_files(options.eval_data)),
        share_(options.data_sharded ? Share{} : Share{fleet.worker_index(), fleet.worker_num()}),
        output_(options.output) {}

  void run() {
    const Json job = agree_on_job();
    std::optional<Json> finished;
    if (fleet_.is_first_worker() && !options_.output_is_claimed) {
      finished = output_.claim(job, options_.overwrite);
    }
    if (gather(finished ? 1 : 0).front() != 0) {
      if (finished) report_finished_job(options_, output_, *finished);
      return;
    }

    const RowIndex rows = index_of(files_);
    const RowIndex eval_rows = index_of(eval_files_);
    check_eval_rows(eval_rows);
    Json summary = train(rows);
    if (fleet_.is_first_worker()) {
      fleet_.save_inference_model(output_.new_model_path(), model_.inputs, {model_.probability},
                                  {{kFormatKey, options_.format}});
      output_.adopt_new_model(job);
    }
    if (!eval_files_.empty()) summary["eval"] = evaluate(eval_rows);
    if (!fleet_.is_first_worker()) return;
    output_.record_summary(summary);
    print_result(json_text(summary));
  }

 private:
  std::vector<uint64_t> gather(uint64_t own) {
    std::vector<uint64_t> all;
    for (const Tensor& given :
         fleet_.all_gather(Tensor::from<int64_t>({1}, {static_cast<int64_t>(own)}))) {
      all.push_back(given.to_vector<int64_t>().at(0));
    }
    return all;
  }

  void expect_agreement(uint64_t own, std::string_view complaint) {
    const std::vector<uint64_t> all = gather(own);
    for (size_t rank = 1; rank < all.size(); ++rank) {
      if (all[rank] == all.front()) continue;
      fail(ErrorCode::kConfiguration, "trainers 0 and {} {}", rank, complaint);
    }
  }

  Json agree_on_job() {
    Json settings = job_identity(options_, 0);
    settings["data_sharded"] = options_.data_sharded;
    settings["eval_data"] = eval_files_.empty();
    for (const auto& [key, value] : settings.items()) {
      expect_agreement(hash_text(value.dump()), fmt::format("differ in the option {}", key));
    }
    uint64_t fingerprint = fingerprint_of(files_);
    if (options_.data_sharded) {
      fingerprint = hash_text(Json(gather(fingerprint)).dump());
    } else {
      expect_agreement(
          fingerprint,
          "see different files under --data; if each has its own, pass --data-sharded");
      expect_agreement(fingerprint_of(eval_files_), "see different files under --eval-data");
    }
    return job_identity(options_, fingerprint);
  }

  RowIndex index_of(const std::vector<InputFile>& files) {
    const auto join_counts = [this](const std::vector<int64_t>& own) {
      std::vector<int64_t> all;
      for (const Tensor& given : fleet_.all_gather(Tensor::from({std::ssize(own)}, own))) {
        std::ranges::copy(given.values<int64_t>(), std::back_inserter(all));
      }
      return all;
    };
    return {files, [this](std::string_view line) { return format_->is_row(line); }, share_,
            options_.data_sharded ? RowIndex::Gather() : join_counts};
  }

  // A bad row should show now, and not after hours of training.
  void check_eval_rows(const RowIndex& rows) {
    SharedLines lines(rows, share_, std::nullopt);
    for (BatchReader reader(lines, {options_.format}); reader.next();) {
    }
    if (std::ranges::max(gather(rows.row_count())) == 0 && !eval_files_.empty()) {
      fail(ErrorCode::kBadData, "the files under --eval-data have no rows");
    }
  }

  Json train(const RowIndex& rows) {
    const Clock::time_point start = Clock::now();
    int64_t examples = 0;
    for (int64_t epoch = 1; epoch <= options_.epochs; ++epoch) examples += train_epoch(rows, epoch);
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
    return {{"examples", examples},
            {"train_seconds", seconds},
            {"examples_per_second", static_cast<double>(examples) / seconds},
            {"restarts", 0}};
  }

  // Returns the number of rows, over all trainers.
  int64_t train_epoch(const RowIndex& index, int64_t epoch) {
    const Random order =
        Random(hash_text("order", options_.seed)).fork(epoch).fork(fleet_.worker_index());
    SharedLines lines(index, share_, options_.no_shuffle ? std::nullopt : std::optional(order));
    BatchReader reader(lines, {options_.format, options_.batch_size, options_.model.dtype});

    double rows = 0;
    double loss_sum = 0;
    Clock::time_point next_report = Clock::now() + kProgressPeriod;
    while (const std::optional<Batch> batch = reader.next()) {
      const double loss = executor_.run({model_.loss}, batch->feed).front().item();
      if (!std::isfinite(loss)) {
        fail(ErrorCode::kBadData,
             "the loss became {} in epoch {}; lower --learning-rate, or scale the data's values "
             "down",
             loss, epoch);
      }
      rows += static_cast<double>(batch->rows);
      loss_sum += loss * static_cast<double>(batch->rows);
      if (Clock::now() < next_report) continue;
      next_report = Clock::now() + kProgressPeriod;
      log(LogLevel::kInfo, "epoch {}: {:.0f} rows so far on this trainer, loss {:.5f}", epoch, rows,
          loss_sum / rows);
    }

    // The gather is also the barrier that ends the pass.
    const std::vector<Tensor> all = fleet_.all_gather(Tensor::from<double>({2}, {rows, loss_sum}));
    rows = loss_sum = 0;
    for (const Tensor& sums : all) {
      rows += sums.to_vector<double>().at(0);
      loss_sum += sums.to_vector<double>().at(1);
    }
    if (rows == 0) fail(ErrorCode::kBadData, "the files under --data have no rows");
    log(LogLevel::kInfo, "epoch {} of {}: {:.0f} rows, loss {:.5f}", epoch, options_.epochs, rows,
        loss_sum / rows);
    return static_cast<int64_t>(rows);
  }

  Json evaluate(const RowIndex& rows) {
    const Program program = model_.loss.program().clone(true);
    SharedLines lines(rows, share_, std::nullopt);
    BatchReader reader(lines, {options_.format, kScoringBatchSize, options_.model.dtype});
    BinaryMetrics own;
    Executor executor;
    while (const std::optional<Batch> batch = reader.next()) {
      add_scores(*batch, executor.run(program, batch->feed, {model_.probability}).front(), own);
    }
    BinaryMetrics all;
    for (const bool positive : {false, true}) {
      const std::span<const double> scores = own.scores(positive);
      for (const Tensor& given : fleet_.all_gather(
               Tensor::from<double>({std::ssize(scores)}, {scores.begin(), scores.end()}))) {
        for (const double score : given.values<double>()) all.add(score, positive);
      }
    }
    return metrics_json(all);
  }

  const TrainOptions& options_;
  const ClickModel& model_;
  Fleet& fleet_;
  std::vector<InputFile> files_;
  std::vector<InputFile> eval_files_;
  Share share_;
  std::unique_ptr<Format> format_ = make_format(options_.format);
  OutputFolder output_;
  ParallelExecutor executor_{
      {.main_program = fleet_.main_program(), .num_places = options_.threads}};
};

}  // namespace

void run_train_worker(const TrainOptions& options, const ClickModel& model, Fleet& fleet) {
  TrainWorker(options, model, fleet).run();
}

}  // namespace flotilla

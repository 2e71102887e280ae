// A pass over a dataset, with a thread that reads ahead.
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/base/profiled_span.h"
#include "flotilla/runtime/base/random.h"
#include "flotilla/runtime/base/spare_core.h"
#include "flotilla/trainer/data/datasets/dataset_state.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/rows/batch_builder.h"

namespace flotilla {
namespace {

// Hands batches from one thread to another, and after them the error that ended them.
class BatchQueue {
 public:
  // Waits until the next batch is wanted. Returns false if it was stopped first.
  bool push(Batch batch, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    batches_.push_back(std::move(batch));
    if (batches_.size() == 1) changed_.notify_all();
    if (batches_.size() == kCapacity) is_refilling_ = has_spare_core_ = false;
    changed_.wait(lock, stop, [&] { return is_refilling_ || has_spare_core_; });
    return !stop.stop_requested();
  }

  void close(std::exception_ptr error) {
    const std::lock_guard lock(mutex_);
    is_closed_ = true;
    error_ = std::move(error);
    changed_.notify_all();
  }

  // Lets the reader go on early, until the next `pop`.
  void top_up() {
    const std::lock_guard lock(mutex_);
    has_spare_core_ = batches_.size() < kCapacity;
    if (has_spare_core_) changed_.notify_all();
  }

  std::optional<Batch> pop() {
    const ProfiledSpan span("(waiting for data)");
    std::unique_lock lock(mutex_);
    const auto is_ready = [&] { return is_closed_ || !batches_.empty(); };
    for (std::chrono::seconds waited{0}, more{10}; !changed_.wait_for(lock, more, is_ready);
         more = waited) {
      waited += more;
      log(LogLevel::kWarning,
          "waiting for the files or the pipe command to give rows, for {} s so far",
          waited.count());
    }
    if (batches_.empty()) {
      if (error_) std::rethrow_exception(error_);
      return std::nullopt;
    }
    Batch batch = std::move(batches_.front());
    batches_.pop_front();
    has_spare_core_ = false;
    // Only at half, so that the reader does not take a busy core at every batch.
    if (batches_.size() <= kCapacity / 2 && !std::exchange(is_refilling_, true))
      changed_.notify_all();
    return batch;
  }

 private:
  static constexpr size_t kCapacity = 8;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Batch> batches_;
  bool is_refilling_ = true;
  bool has_spare_core_ = false;
  bool is_closed_ = false;
  std::exception_ptr error_;
};

void expect_at_least(const char* name, int64_t value, int64_t least) {
  if (value < least) fail_argument("{} is {}; it must be at least {}", name, value, least);
}

void expect_same_files(const DataFiles& files, TrainerGroup& sharers) {
  constexpr double kBudgetBytes = 1 << 20;
  const auto own = static_cast<int64_t>(fingerprint_of(files, kBudgetBytes));
  for (const Tensor& other : sharers.all_gather(Tensor::from<int64_t>({1}, {own}))) {
    if (other.to_vector<int64_t>() == std::vector{own}) continue;
    fail_argument(
        "the trainers that share a dataset were given different files; for a trainer's own, as "
        "from split_files, make it without the Fleet");
  }
}

}  // namespace

Random Dataset::State::random_for_epoch() const {
  return Random(hash_text("order", options.seed)).fork(epoch);
}

Dataset::Dataset(const DataSchema& schema, const DatasetOptions& options, TrainerGroup* sharers)
    : state_(
          std::make_unique<State>(State{options, {SchemaAccess::of(schema), options.labelled}})) {
  expect_at_least("batch_size", options.batch_size, 1);
  expect_at_least("shuffle_buffer", options.shuffle_buffer, 0);
  expect_at_least("max_bad_rows", options.max_bad_rows, 0);
  state_->options.files = list_files(options.files);
  if (sharers == nullptr) return;
  expect_same_files(state_->options.files, *sharers);
  state_->is_shared = true;
  state_->share = {sharers->worker_index(), sharers->worker_num()};
  state_->index.emplace(state_->options.files, state_->plan, sharers);
}

Dataset::~Dataset() = default;

PassSummary Dataset::for_each_batch(const std::function<void(const Batch&)>& use) {
  const std::unique_ptr<Rows> rows = begin_pass();
  const int64_t skipped = state_->rows_used = std::exchange(state_->rows_to_skip, 0);
  BatchQueue queue;
  const auto read_ahead = [&](const std::stop_token& stop) {
    const std::stop_callback on_stop(stop, [&] { rows->interrupt(); });
    try {
      BatchBuilder builder(state_->plan);
      Row row;
      for (int64_t count = 0; count < skipped && !stop.stop_requested(); ++count) {
        if (!rows->next(row))
          fail(ErrorCode::kBadData, "the position is after row {}, but the pass has only {} rows",
               skipped, count);
      }
      const int64_t size = state_->options.batch_size;
      const auto read_batch = [&] {
        const ProfiledSpan span("(reading and parsing, ahead)");
        while (builder.rows() < size && rows->next(row)) builder.add(row);
        return builder.take();
      };
      for (bool is_full = true; is_full;) {
        Batch batch = read_batch();
        is_full = batch.rows == size;
        if (batch.rows != 0 && !queue.push(std::move(batch), stop)) return;
      }
      queue.close(nullptr);
    } catch (...) {
      queue.close(std::current_exception());
    }
  };
  const SpareCoreUse read_meanwhile([&] { queue.top_up(); });
  for (const std::jthread reader(read_ahead); const std::optional<Batch> batch = queue.pop();) {
    state_->rows_used += batch->rows;
    use(*batch);
  }
  ++state_->epoch;
  PassSummary summary = rows->summary();
  summary.rows = std::exchange(state_->rows_used, 0);
  return summary;
}

int64_t Dataset::epoch() const { return state_->epoch; }

void Dataset::set_epoch(int64_t epoch) {
  state_->epoch = epoch;
  state_->rows_used = state_->rows_to_skip = 0;
}

Position Dataset::position() const { return {state_->epoch, state_->rows_used}; }

void Dataset::seek(const Position& position) {
  expect_at_least("the position's rows", position.rows, 0);
  state_->epoch = position.epoch;
  state_->rows_used = state_->rows_to_skip = position.rows;
}

int64_t Dataset::row_count() {
  std::optional<RowIndex>& index = state_->index;
  return (index ? *index : index.emplace(state_->options.files, state_->plan, nullptr)).row_count();
}

}  // namespace flotilla

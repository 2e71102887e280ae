// What all datasets do: make a pass with a thread that reads ahead, and keep their position.
#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <thread>

#include "flotilla/runtime/base/cancellation.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/idle_core.h"
#include "flotilla/runtime/base/profiled_span.h"
#include "flotilla/runtime/base/random.h"
#include "flotilla/runtime/base/thread_team.h"
#include "flotilla/trainer/data/datasets/batch_queue.h"
#include "flotilla/trainer/data/datasets/dataset_state.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/rows/batch_builder.h"

namespace flotilla {
namespace {

// Reading and shuffling the rows is a fifth of the work, and takes one thread at a time.
constexpr int kMostParsingThreads = 6;

void expect_at_least(const char* name, int64_t value, int64_t least) {
  if (value < least) fail_argument("{} is {}; it must be at least {}", name, value, least);
}

void expect_same_files(const DataFiles& files, TrainerGroup& trainers) {
  const auto own = static_cast<int64_t>(quick_fingerprint_of(files));
  for (const Tensor& other : trainers.all_gather(Tensor::from<int64_t>({1}, {own}))) {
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

Dataset::Dataset(const DataSchema& schema, const DatasetOptions& options, TrainerGroup* trainers)
    : state_(
          std::make_unique<State>(State{options, {SchemaAccess::of(schema), options.labelled}})) {
  expect_at_least("batch_size", options.batch_size, 1);
  expect_at_least("shuffle_buffer", options.shuffle_buffer, 0);
  expect_at_least("max_bad_rows", options.max_bad_rows, 0);
  state_->options.files = list_files(options.files);
  if (trainers == nullptr) return;
  expect_same_files(state_->options.files, *trainers);
  state_->is_shared = true;
  state_->share = {trainers->worker_index(), trainers->worker_num()};
  FileOpener opener(state_->options.files, state_->plan);
  state_->index.emplace(opener, trainers);
}

Dataset::~Dataset() = default;

PassSummary Dataset::for_each_batch(const std::function<void(const Batch&)>& use) {
  if (!std::exchange(state_->has_sought, false)) set_epoch(state_->epoch);
  std::stop_source interruption;
  const std::unique_ptr<Rows> rows = begin_pass(interruption.get_token());
  const int64_t skipped = state_->remaining ? 0 : state_->rows_used;
  BatchQueue queue;
  state_->batches_ahead = &queue;
  const absl::Cleanup end_pass = [&] { state_->batches_ahead = nullptr; };
  const auto read_ahead = [&, job = Cancellation::of_this_thread()](const std::stop_token& stop) {
    Cancellation::set_for_this_thread(job);
    const std::stop_callback on_stop(stop, [&] {
      queue.cancel();
      interruption.request_stop();
    });
    try {
      BatchBuilder builder(state_->plan);
      Row row;
      if (const int64_t count = skipped == 0 ? 0 : rows->skip(skipped); count != skipped) {
        fail(ErrorCode::kBadData, "the position is after row {}, but the pass has only {} rows",
             skipped, count);
      }
      const int64_t size = state_->options.batch_size;
      const int threads = std::min(available_cores(), kMostParsingThreads);
      const auto read_batch = [&] {
        const ProfiledSpan span("(reading and parsing, ahead)");
        while (builder.rows() < size && rows->next(row)) builder.add(row);
        return builder.take();
      };
      for (bool is_full = true; is_full;) {
        if (threads > 1 && queue.is_starved() && rows->push_rest_in_parallel(threads, queue)) break;
        Batch batch = read_batch();
        is_full = batch.rows == size;
        if (batch.rows != 0 && !queue.push(std::move(batch))) return;
      }
      queue.close(nullptr);
    } catch (...) {
      queue.close(std::current_exception());
    }
  };
  const IdleCoreListener read_meanwhile([&] { queue.top_up(); });
  // If `use` throws, the thread's destructor requests the stop, and then waits for the thread.
  for (const std::jthread reader(read_ahead); const std::optional<Batch> batch = queue.pop();) {
    state_->rows_used += batch->rows;
    use(*batch);
  }
  PassSummary summary = rows->summary();
  summary.rows = state_->rows_used;
  set_epoch(state_->epoch + 1);
  return summary;
}

const Batch* Dataset::next_batch() const {
  return state_->batches_ahead != nullptr ? state_->batches_ahead->peek() : nullptr;
}

int64_t Dataset::epoch() const { return state_->epoch; }

void Dataset::set_epoch(int64_t epoch) {
  state_->epoch = epoch;
  state_->rows_used = 0;
  state_->remaining.reset();
}

Position Dataset::position() const {
  Position position{state_->epoch, state_->rows_used};
  position.has_early_order = state_->has_early_order;
  if (state_->remaining) position.ranges = state_->remaining->after(state_->rows_used);
  return position;
}

void Dataset::seek(const Position& position) {
  expect_at_least("the position's rows", position.rows, 0);
  const auto has_begun = [&](const Position& former) {
    return former.epoch != position.epoch || former.rows != 0;
  };
  // A loop may have moved on from the position that it resumed, and have left `former` in it.
  const bool takes_over =
      !position.ranges && std::ranges::any_of(position.former, has_begun) &&
      position.epoch == std::ranges::min(position.former, {}, &Position::epoch).epoch;
  if ((takes_over || position.ranges) && !state_->can_read_any_share) {
    fail(ErrorCode::kConfiguration,
         "the number of trainers changed within an epoch, and only a shared QueueDataset can give "
         "out the rows that are left; finish the epoch on the earlier number, or resume with "
         "may_repeat_rows to begin it again");
  }
  const Position own =
      takes_over ? take_over_from_former_trainers(position, state_->share, row_count()) : position;
  set_epoch(own.epoch);
  state_->rows_used = own.rows;
  state_->has_sought = true;
  state_->has_early_order = position.has_early_order;
  if (own.ranges) state_->remaining = std::make_unique<RemainingRows>(*own.ranges, own.rows);
}

int64_t Dataset::row_count() { return state_->indexed().row_count(); }

}  // namespace flotilla

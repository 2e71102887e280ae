#include "flotilla/trainer/data/datasets/parallel_parsing.h"

#include <unordered_map>

#include "flotilla/runtime/base/cancellation.h"
#include "flotilla/runtime/base/profiled_span.h"
#include "flotilla/runtime/base/thread_team.h"
#include "flotilla/trainer/data/rows/batch_builder.h"

namespace flotilla {
namespace {

// One thread's copy of a batch's rows, and its means to parse them.
class BatchParser {
 public:
  explicit BatchParser(const ReadingPlan& plan) : parser_(plan), builder_(plan) {}

  int64_t rows() const { return std::ssize(rows_); }
  const LabelReader& labels() const { return parser_.labels(); }

  // Copies the row, and its file's format if that is new to this thread.
  void add(const RawRow& row) {
    std::unique_ptr<Format>& own = formats_[row.format];
    if (!own) own = row.format->clone();
    texts_ += row.text;
    rows_.push_back({row.text.size(), own.get(), row.line});
  }

  // Returns the rows that were added since the last call.
  Batch take() {
    constexpr size_t kMostFormats = 1024;
    std::string_view unread = texts_;
    for (const auto& [size, format, line] : rows_) {
      parser_.parse({unread.substr(0, size), format, line}, row_);
      unread.remove_prefix(size);
      builder_.add(row_);
    }
    texts_.clear();
    rows_.clear();
    if (formats_.size() > kMostFormats) formats_.clear();
    return builder_.take();
  }

 private:
  struct CopiedRow {
    size_t size;
    Format* format;
    int64_t line;
  };

  RowParser parser_;
  BatchBuilder builder_;
  std::unordered_map<const Format*, std::unique_ptr<Format>> formats_;
  std::string texts_;
  std::vector<CopiedRow> rows_;
  Row row_;
};

// What the threads share. It is thread-safe.
class ParallelParsing {
 public:
  ParallelParsing(const std::function<std::optional<RawRow>()>& next_row, int64_t batch_size,
                  BatchQueue& queue)
      : next_row_(next_row), batch_size_(batch_size), queue_(queue) {}

  // Makes one batch. Returns false if there are no more to make. Only the thread that has the
  // earliest failure throws.
  bool make_batch(BatchParser& parser) {
    std::exception_ptr failure;
    const std::optional<int64_t> number = read(parser, failure);
    if (!number) return false;
    Batch batch;
    try {
      const ProfiledSpan span("(reading and parsing, ahead)");
      batch = parser.take();
    } catch (...) {
      failure = std::current_exception();
    }
    const MutexLock lock(pushing_);
    while (pushed_ != *number && !has_stopped_) turn_changed_.wait(pushing_);
    if (has_stopped_) return false;
    has_stopped_ = failure || (batch.rows != 0 && !queue_.push(std::move(batch)));
    ++pushed_;
    turn_changed_.notify_all();
    if (failure) std::rethrow_exception(failure);
    return !has_stopped_;
  }

 private:
  // Gives the parser the next batch's rows, and returns that batch's number.
  std::optional<int64_t> read(BatchParser& parser, std::exception_ptr& failure) {
    const MutexLock lock(reading_);
    if (has_read_all_ || has_stopped_) return std::nullopt;
    has_read_all_ = true;
    try {
      while (parser.rows() < batch_size_) {
        const std::optional<RawRow> row = next_row_();
        if (!row) break;
        parser.add(*row);
      }
      has_read_all_ = parser.rows() < batch_size_;
    } catch (...) {
      failure = std::current_exception();
    }
    return read_++;
  }

  const std::function<std::optional<RawRow>()>& next_row_;
  const int64_t batch_size_;
  BatchQueue& queue_;
  std::atomic<bool> has_stopped_ = false;  // It changes only under `pushing_`.

  Mutex reading_;
  int64_t read_ ABSL_GUARDED_BY(reading_) = 0;
  bool has_read_all_ ABSL_GUARDED_BY(reading_) = false;

  Mutex pushing_;
  std::condition_variable_any turn_changed_;
  int64_t pushed_ ABSL_GUARDED_BY(pushing_) = 0;
};

}  // namespace

std::map<std::string, int64_t> parse_batches_in_parallel(
    const std::function<std::optional<RawRow>()>& next_row, const ReadingPlan& plan,
    int64_t batch_size, int threads, BatchQueue& queue) {
  ParallelParsing parsing(next_row, batch_size, queue);
  std::vector<std::map<std::string, int64_t>> counts(threads);
  ThreadTeam(threads).run(threads, [&, job = Cancellation::of_this_thread()](int thread) {
    Cancellation::set_for_this_thread(job);
    BatchParser parser(plan);
    while (parsing.make_batch(parser)) {
    }
    counts[thread] = parser.labels().counts();
  });
  std::map<std::string, int64_t> total;
  for (const std::map<std::string, int64_t>& own : counts) {
    for (const auto& [label, count] : own) total[label] += count;
  }
  return total;
}

}  // namespace flotilla

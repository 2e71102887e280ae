#include "flotilla/trainer/data/rows/parallel_rows.h"

namespace flotilla {
namespace {

// A copy of some consecutive rows.
struct RowChunk {
  struct Entry {
    size_t size;
    int64_t line;
  };

  int64_t number = 0;
  std::string texts;
  std::vector<Entry> rows;
  std::exception_ptr failure;  // What the cursor threw after those rows.
};

// Hands out a cursor's rows, and keeps the failure of the earliest chunk. It is thread-safe.
class SharedCursor {
 public:
  explicit SharedCursor(RowCursor& cursor) : cursor_(cursor) {}

  // Overwrites the chunk. Returns false after the last row, or after any failure.
  bool read(RowChunk& chunk) {
    constexpr size_t kChunkBytes = 256 << 10;
    const MutexLock lock(mutex_);
    if (has_ended_) return false;
    chunk.number = next_chunk_++;
    chunk.texts.clear();
    chunk.rows.clear();
    try {
      while (!has_ended_ && chunk.texts.size() + chunk.rows.size() < kChunkBytes) {
        const std::optional<RowText> row = cursor_.next();
        has_ended_ = !row;
        if (!row) break;
        chunk.texts += row->text;
        chunk.rows.push_back({row->text.size(), row->line});
      }
    } catch (...) {
      chunk.failure = std::current_exception();
      has_ended_ = true;
    }
    return true;
  }

  // Chunks that have been handed out are still used, so no earlier failure is missed.
  void note_failure(int64_t chunk, const std::exception_ptr& failure) {
    const MutexLock lock(mutex_);
    has_ended_ = true;
    if (chunk > failed_chunk_) return;
    failed_chunk_ = chunk;
    failure_ = failure;
  }

  void rethrow_failure() {
    const MutexLock lock(mutex_);
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  Mutex mutex_;
  RowCursor& cursor_ ABSL_GUARDED_BY(mutex_);
  int64_t next_chunk_ ABSL_GUARDED_BY(mutex_) = 0;
  bool has_ended_ ABSL_GUARDED_BY(mutex_) = false;
  int64_t failed_chunk_ ABSL_GUARDED_BY(mutex_) = INT64_MAX;
  std::exception_ptr failure_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

void use_rows_in_parallel(RowCursor& cursor, ThreadTeam& team, int members,
                          const std::function<void(int, const RowText&)>& use) {
  SharedCursor shared(cursor);
  team.run(members, [&](int member) {
    RowChunk chunk;
    try {
      while (shared.read(chunk)) {
        std::string_view texts = chunk.texts;
        for (const auto [size, line] : chunk.rows)
          use(member, {std::exchange(texts, texts.substr(size)).substr(0, size), line});
        if (chunk.failure) std::rethrow_exception(chunk.failure);
      }
    } catch (...) {
      shared.note_failure(chunk.number, std::current_exception());
    }
  });
  shared.rethrow_failure();
}

}  // namespace flotilla

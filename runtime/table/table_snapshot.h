#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <vector>

#include "flotilla/runtime/base/mutex.h"
#include "flotilla/runtime/table/sparse_table.h"

namespace flotilla {

// A table as it was between two steps, which a writer on another thread takes a shard at a time
// while training goes on. SparseTable::snapshot makes one, and the table must outlive its use.
//
// Nothing is copied at first. When training is about to change a row that the writer has not yet
// taken, the row's old value is set aside. Once those copies reach a limit, training waits for the
// writer.
class TableSnapshot {
 public:
  // The copies may take a quarter of the table's size, or this much if that is more.
  static constexpr int64_t kLeastCopyLimit = int64_t{128} << 20;

  TableSnapshot(SparseTable& table, bool is_delta, int64_t least_copy_limit);

  // Returns about how many bytes the table would take in a file, if all of it were written.
  int64_t whole_bytes() const { return whole_bytes_; }

  // Returns the shard's pages, of which there is at least one. Call it once for each shard.
  std::vector<TablePage> take_shard(int shard);

  // Gives up the shards that have not been taken. The writer must call it, even after a failure,
  // since training may be waiting.
  void release();

 private:
  friend class SparseTable;

  struct Shard {
    // Until `is_copied` is set, the mutex guards the other members, and also the table's shard:
    // its index, its waiting ids, and those of its rows that are not `is_changed`.
    Mutex mutex;
    std::atomic<bool> is_copied = false;

    size_t rows = 0;        // How many the shard had. Later ones come after them.
    bool is_whole = false;  // Whether all of those belong to the snapshot.
    std::vector<int64_t> removed;

    std::vector<bool> is_changed;       // By row number. It is empty until a row changes.
    std::vector<uint32_t> old_numbers;  // The rows whose old values are set aside,
    std::vector<std::byte> old_rows;    // and for each, its Usage and then its elements.
    std::vector<TablePage> pages;       // These replace all of that once the shard is copied.
    int64_t held_bytes = 0;
  };

  // The table calls this before it changes the id's row, or admits it. It holds the lock meanwhile.
  std::unique_lock<Mutex> prepare_change(int64_t id);

  // The table calls this before it changes a shard in any other way.
  void copy_early(int number);

  bool is_released() const { return is_released_.load(std::memory_order_acquire); }
  bool includes(const Shard& shard, const SparseTable::Usage& usage) const {
    return shard.is_whole || usage.last_step >= first_step_;
  }
  void copy(int number);
  void set_held_bytes(Shard& shard, int64_t bytes);
  void wait_for_room(const Shard& shard);
  void announce_room();

  SparseTable& table_;
  const bool is_delta_;
  const int64_t clock_;
  const int64_t first_step_;  // A delta has the rows that were trained in this step or later.
  int64_t whole_bytes_ = 0;
  int64_t copy_limit_ = 0;
  std::vector<Shard> shards_;
  std::atomic<int64_t> held_bytes_ = 0;
  std::atomic<bool> is_released_ = false;
  Mutex room_mutex_;
  std::condition_variable_any has_room_;
};

}  // namespace flotilla

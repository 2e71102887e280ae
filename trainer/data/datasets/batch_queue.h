#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <optional>

#include "flotilla/runtime/base/mutex.h"
#include "flotilla/trainer/data/batch.h"

namespace flotilla {

// Hands batches from the thread that reads ahead to the thread that trains, and after them any
// error that ended the reading. It is thread-safe.
//
// The reader fills the queue and then sleeps until it is half empty, so that it does not take a
// busy core at every batch. `top_up` wakes it earlier, when a core is idle.
class BatchQueue {
 public:
  // Adds a batch, and waits until the next one is wanted. Returns false if the queue is cancelled.
  bool push(Batch batch);

  // Says that no more batches will come. `error` is null if the reading ended properly.
  void close(std::exception_ptr error);

  // Waits for the next batch, with a warning from time to time. After the last batch it throws the
  // reader's error, or else returns nothing.
  std::optional<Batch> pop();

  // Returns the next batch without waiting, or null. It lasts until the next `pop`.
  const Batch* peek();

  // Returns whether several batches in a row have had to be waited for.
  bool is_starved();

  // Lets the reader continue until the queue is full or the next `pop`.
  void top_up();

  // Makes `push` return false, now and from now on.
  void cancel();

 private:
  static constexpr size_t kCapacity = 8;
  static constexpr int kStarvingWaits = 8;

  // Returns whether a batch came, or the queue was closed, within this time.
  bool wait_for_reader(std::chrono::seconds timeout) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Batch> batches_ ABSL_GUARDED_BY(mutex_);
  int waits_in_a_row_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_refilling_ ABSL_GUARDED_BY(mutex_) = true;
  bool has_spare_core_ ABSL_GUARDED_BY(mutex_) = false;
  bool is_closed_ ABSL_GUARDED_BY(mutex_) = false;
  bool is_cancelled_ ABSL_GUARDED_BY(mutex_) = false;
  std::exception_ptr error_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace flotilla

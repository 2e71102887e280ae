#include "flotilla/trainer/data/datasets/batch_queue.h"

#include <utility>

#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/base/profiled_span.h"

namespace flotilla {

bool BatchQueue::push(Batch batch) {
  const MutexLock lock(mutex_);
  batches_.push_back(std::move(batch));
  if (batches_.size() == 1) changed_.notify_all();
  if (batches_.size() == kCapacity) is_refilling_ = has_spare_core_ = false;
  while (!is_refilling_ && !has_spare_core_ && !is_cancelled_) changed_.wait(mutex_);
  return !is_cancelled_;
}

void BatchQueue::close(std::exception_ptr error) {
  const MutexLock lock(mutex_);
  is_closed_ = true;
  error_ = std::move(error);
  changed_.notify_all();
}

std::optional<Batch> BatchQueue::pop() {
  const ProfiledSpan span("(waiting for data)");
  const MutexLock lock(mutex_);
  waits_in_a_row_ = batches_.empty() ? std::min(waits_in_a_row_ + 1, kStarvingWaits) : 0;
  // The warnings come after 10, 20, 40 ... seconds.
  std::chrono::seconds waited{0};
  for (std::chrono::seconds timeout{10}; !wait_for_reader(timeout); timeout = waited) {
    waited += timeout;
    log(LogLevel::kWarning,
        "waiting for the files or the pipe command to give rows, for {} s so far", waited.count());
  }
  if (batches_.empty()) {
    if (error_) std::rethrow_exception(error_);
    return std::nullopt;
  }
  Batch batch = std::move(batches_.front());
  batches_.pop_front();
  has_spare_core_ = false;
  if (batches_.size() <= kCapacity / 2 && !is_refilling_) {
    is_refilling_ = true;
    changed_.notify_all();
  }
  return batch;
}

const Batch* BatchQueue::peek() {
  const MutexLock lock(mutex_);
  return batches_.empty() ? nullptr : &batches_.front();
}

bool BatchQueue::is_starved() {
  const MutexLock lock(mutex_);
  return waits_in_a_row_ == kStarvingWaits;
}

void BatchQueue::top_up() {
  const MutexLock lock(mutex_);
  has_spare_core_ = batches_.size() < kCapacity;
  if (has_spare_core_) changed_.notify_all();
}

void BatchQueue::cancel() {
  const MutexLock lock(mutex_);
  is_cancelled_ = true;
  changed_.notify_all();
}

bool BatchQueue::wait_for_reader(std::chrono::seconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (!is_closed_ && batches_.empty()) {
    if (changed_.wait_until(mutex_, deadline) == std::cv_status::timeout) break;
  }
  return is_closed_ || !batches_.empty();
}

}  // namespace flotilla

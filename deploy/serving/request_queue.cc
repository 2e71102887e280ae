#include "flotilla/deploy/serving/request_queue.h"

#include "flotilla/deploy/serving/request.h"

namespace flotilla::serving {

RequestQueue::Turn::Turn(RequestQueue& queue) : queue_(queue) {
  const MutexLock lock(queue.mutex_);
  if (queue.free_turns_ > 0) {
    --queue.free_turns_;
    return;
  }
  if (queue.waiting_.size() >= queue.most_waiting_) {
    refuse(Status::kUnavailable, "the server is overloaded: {} requests are waiting already",
           queue.most_waiting_);
  }
  queue.waiting_.push_back(this);
  is_called_.wait(queue.mutex_, [this] { return has_turn_; });
}

RequestQueue::Turn::~Turn() {
  const MutexLock lock(queue_.mutex_);
  if (queue_.waiting_.empty()) {
    ++queue_.free_turns_;
    return;
  }
  Turn& next = *queue_.waiting_.front();
  queue_.waiting_.pop_front();
  next.has_turn_ = true;
  next.is_called_.notify_one();
}

size_t RequestQueue::waiting() const {
  const MutexLock lock(mutex_);
  return waiting_.size();
}

}  // namespace flotilla::serving

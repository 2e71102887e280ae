#pragma once

#include <condition_variable>
#include <deque>

#include "flotilla/runtime/base/mutex.h"

namespace flotilla::serving {

// Lets a fixed number of requests compute at once. Others wait in the order in which they came, up
// to a limit. Each request is on a thread of its own.
class RequestQueue {
 public:
  // The right to compute, for as long as it lives.
  class Turn {
   public:
    // Waits for the turn. Refuses the request at once if too many are waiting.
    explicit Turn(RequestQueue& queue);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

   private:
    RequestQueue& queue_;
    std::condition_variable_any is_called_;
    bool has_turn_ = false;
  };

  RequestQueue(int running, int waiting) : free_turns_(running), most_waiting_(waiting) {}

  size_t waiting() const;

 private:
  mutable Mutex mutex_;
  int free_turns_ ABSL_GUARDED_BY(mutex_);
  std::deque<Turn*> waiting_ ABSL_GUARDED_BY(mutex_);
  size_t most_waiting_;
};

}  // namespace flotilla::serving

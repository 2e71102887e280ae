#include "flotilla/runtime/cancellation_guard.h"

#include "flotilla/runtime/base/cancellation.h"

namespace flotilla {

CancellationGuard::CancellationGuard() : cancellation_(Cancellation::of_this_thread_or_new()) {}

CancellationGuard::~CancellationGuard() {
  if (is_cancelled_) cancellation_->end_job();
}

void CancellationGuard::cancel() {
  is_cancelled_ = true;
  cancellation_->interrupt();
}

}  // namespace flotilla

#pragma once

#include "flotilla/runtime/base/awake_clock.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla {

// Logs that a wait is still going on, each time that its length has doubled.
class WaitNotices {
 public:
  // `name_awaited` returns what the process is waiting for. It is called only for a notice.
  template <typename NameAwaited>
  void log_if_due(NameAwaited name_awaited) {
    if (clock_.seconds() <= next_notice_) return;
    log(LogLevel::kWarning, "waiting for {}, for {:.0f} s so far", name_awaited(), next_notice_);
    next_notice_ *= 2;
  }

 private:
  AwakeClock clock_;
  double next_notice_ = kSecondsBetweenNotices;
};

}  // namespace flotilla

#pragma once

#include "flotilla/pserver/protocol/job.h"
#include "flotilla/runtime/base/awake_clock.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla {

// Logs that a wait for a server is still going on, each time that its length has doubled.
class WaitNotices {
 public:
  void log_if_due(const char* also_awaited, const Job& job, int server) {
    if (clock_.seconds() <= next_notice_) return;
    log(LogLevel::kWarning, "waiting for {}{}, for {:.0f} s so far", also_awaited,
        job.server_name(server), next_notice_);
    next_notice_ *= 2;
  }

 private:
  AwakeClock clock_;
  double next_notice_ = kSecondsBetweenNotices;
};

}  // namespace flotilla

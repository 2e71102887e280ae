#include "flotilla/pserver/net/rpc/liveness.h"

#include <fmt/format.h>

#include <algorithm>

namespace flotilla {
namespace {

// A peer gets at least this long to authenticate, however short the job's timeout is.
constexpr double kLeastAuthenticationSeconds = 10;

}  // namespace

void Liveness::advance(double seconds, bool is_reading_paused, bool is_peer_unauthenticated) {
  if (!is_reading_paused) {
    seconds_since_read_ += seconds;
    seconds_silent_ += seconds;
  }
  seconds_since_write_ += seconds;
  if (is_peer_unauthenticated) seconds_unauthenticated_ += seconds;
}

void Liveness::note_read() {
  has_heard_peer_ = true;
  seconds_since_read_ = 0;
  seconds_silent_ = 0;
}

void Liveness::count_reads_of(const Liveness& liveness_call) {
  if (liveness_call.has_heard_peer_)
    seconds_silent_ = std::min(seconds_silent_, liveness_call.seconds_since_read_);
}

std::optional<std::string> Liveness::reason_to_end(double timeout_seconds,
                                                   std::string_view dial_hint) const {
  // After an outage, TCP may take as long again to resend what was lost.
  if (seconds_since_read_ > 2 * timeout_seconds + kLivenessCallSeconds)
    return "can be reached again, but the connection to it has not recovered";
  if (seconds_silent_ > timeout_seconds) {
    return has_heard_peer_
               ? fmt::format("has been silent for {} s", timeout_seconds)
               : fmt::format("did not answer within {} s{}", timeout_seconds, dial_hint);
  }
  if (seconds_unauthenticated_ > std::max(timeout_seconds, kLeastAuthenticationSeconds))
    return "never said who it is";
  return std::nullopt;
}

}  // namespace flotilla

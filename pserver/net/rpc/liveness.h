#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace flotilla {

// The timers of one link: they say when to send a heartbeat, and when the peer counts as lost. Any
// frame from the peer is a sign of life.
//
// It reads no clock: the Link that owns it says how much time has passed. It is not thread-safe.
class Liveness {
 public:
  // A liveness call that is silent for this long is replaced, since a new connection is then
  // quicker than TCP's next retransmission.
  static constexpr double kLivenessCallSeconds = 2;

  // While reading is paused the peer cannot be heard, so its silence does not count. An
  // unauthenticated peer has only a limited time to prove itself.
  void advance(double seconds, bool is_reading_paused, bool is_peer_unauthenticated);

  void note_read();
  void note_write() { seconds_since_write_ = 0; }

  // Counts what the session's liveness call has heard as a sign of life for the session.
  void count_reads_of(const Liveness& liveness_call);

  bool has_heard_peer() const { return has_heard_peer_; }
  double seconds_since_read() const { return seconds_since_read_; }

  // Returns the time since the peer was heard, on this link or on a liveness call.
  double seconds_silent() const { return seconds_silent_; }

  bool is_heartbeat_due() const { return seconds_since_write_ > kHeartbeatSeconds; }

  // Returns whether the peer's heartbeats came once and have stopped.
  bool is_quiet() const { return has_heard_peer_ && seconds_since_read_ > kQuietSeconds; }

  // Returns why the link must end, as in "server 0 <reason>", if a time limit has passed.
  // `dial_hint` is appended if the peer never answered.
  std::optional<std::string> reason_to_end(double timeout_seconds,
                                           std::string_view dial_hint) const;

 private:
  static constexpr double kHeartbeatSeconds = 0.25;
  static constexpr double kQuietSeconds = 1;

  bool has_heard_peer_ = false;
  double seconds_since_read_ = 0;
  double seconds_silent_ = 0;
  double seconds_since_write_ = 0;
  double seconds_unauthenticated_ = 0;
};

}  // namespace flotilla

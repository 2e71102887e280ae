#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "flotilla/pserver/net/auth/credentials.h"
#include "flotilla/pserver/protocol/message.h"

namespace flotilla {

// When a second process asks for the rank of a connected peer, these two limits decide between
// them. The connected peer is alive if it is heard kInFlightSeconds after the request; an earlier
// frame may have been on its way when the peer was killed. It is replaced once it has been silent
// for kReplaceAfterSeconds.
inline constexpr double kInFlightSeconds = 0.5;
inline constexpr double kReplaceAfterSeconds = 3;

// A message that arrived on a link, or else the end of that link. The end is a link's last event.
struct LinkEvent {
  int link = 0;
  std::optional<Message> message;

  // The fields below describe the end.
  std::string end_reason = {};  // It reads as in "server 0 <end_reason>".
  double seconds_silent = 0;    // How long nothing had arrived on the link.
  bool is_refusal = false;      // The peer rejects this process, so trying again cannot help.
};

// Ordered, two-way links to other processes, over gRPC streams. A number identifies each link.
//
// The owner's thread does the work when it calls `poll`, so a step passes through no other thread.
// While the owner is busy, a background thread keeps heartbeats going. A link ends when its peer
// has been silent for `timeout_seconds`. Use a Transport from one thread at a time.
class Transport {
 public:
  // Listens on an address that `listening_address` returned. Each peer that connects gets a new
  // link, and gRPC's health check is answered. Throws kIo if the port is in use.
  static Transport listen(const std::string& address, const Credentials& credentials,
                          double timeout_seconds);

  // Opens link i to endpoints[i], which need not be listening yet.
  static Transport connect(const std::vector<std::string>& endpoints,
                           const Credentials& credentials, double timeout_seconds);

  Transport(Transport&&) noexcept;
  Transport& operator=(Transport&&) noexcept;
  ~Transport();

  // Opens one more link, from either kind of transport, and returns its number.
  int dial(const std::string& endpoint);

  // Marks the link's peer as authenticated. Until then the link accepts only short messages without
  // tensors, and if the peer opened it, it ends after a time limit.
  void trust(int link);

  // Returns the address of the peer that opened the link, without a port.
  std::string peer(int link) const;

  // Returns the time since the link's peer last showed that it is alive.
  double seconds_silent(int link) const;

  // Queues the message, or drops it if the link has ended.
  void send(int link, Message message);

  // Returns a link that has not yet sent all that was queued, if there is such a link.
  std::optional<int> sending_link() const;

  // Sends and receives, and returns the next event if there is one. It returns within a few
  // hundredths of a second.
  std::optional<LinkEvent> poll();

  // Does the same without waiting. Of a process's threads that wait in gRPC, one watches all the
  // sockets and wakes the others. So a thread that is seldom needed should sleep elsewhere.
  std::optional<LinkEvent> poll_at_once();

  // Ends a link at once. The link produces no more events, not even one for its end.
  void close(int link);

  // Waits a moment for the peers to end every link, which shows that they have read all that was
  // sent. It drops all events, and closes any link on which a Failure arrives.
  void linger();

 private:
  class State;
  explicit Transport(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// Returns a Failure, which is a sender's last message on a link. `refused` tells the peer that
// trying again cannot help.
Message failure_message(const std::string& reason, bool refused = false);

}  // namespace flotilla

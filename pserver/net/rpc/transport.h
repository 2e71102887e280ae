#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "flotilla/pserver/net/auth/credentials.h"
#include "flotilla/pserver/protocol/message.h"

namespace flotilla {

// For when a newcomer asks for a peer's place. A peer that is heard this long afterwards is alive;
// before that, it may be what a killed process had on the way.
inline constexpr double kEchoSeconds = 0.5;

// One that has missed its heartbeats for this long makes way.
inline constexpr double kSilenceSeconds = 3;

// Either a message, or the end of its link. Nothing follows the end.
struct LinkEvent {
  int link = 0;
  std::optional<Message> message;
  std::string loss = {};  // Why it ended, as in "server 0 <loss>".
  double seconds_silent = 0;
  bool is_refusal = false;  // The peer is there, and trying again cannot help.
};

// Ordered, two-way links to other processes, over gRPC streams.
//
// The owner's thread does the work when it calls `poll`, so a step passes through no other thread.
// While the owner is busy, a background thread keeps heartbeats going. A link on which nothing is
// heard for `timeout_seconds` ends.
class Transport {
 public:
  // Each peer that connects gets a new link, and gRPC's health check is answered. The address is
  // one that `listening_address` gave. Throws kIo if it is taken.
  static Transport listen(const std::string& address, const Credentials& credentials,
                          double timeout_seconds);

  // Link i leads to endpoints[i], which need not be listening yet.
  static Transport connect(const std::vector<std::string>& endpoints,
                           const Credentials& credentials, double timeout_seconds);

  Transport(Transport&&) noexcept;
  Transport& operator=(Transport&&) noexcept;
  ~Transport();

  // Until then a link takes only short messages, and one that a peer opened does not last.
  void trust(int link);

  // The address of the peer that opened the link.
  std::string peer(int link) const;
  double seconds_silent(int link) const;

  // Queues the message. It is dropped if the link has ended.
  void send(int link, Message message);

  // One that has yet to send all that was queued.
  std::optional<int> sending_link() const;

  // Makes progress, and returns within a few hundredths of a second.
  std::optional<LinkEvent> poll();

  // Ends a link at once, without an event.
  void close(int link);

  // Waits a moment for the peers to end every link, which shows that they have read all that was
  // sent. Events are dropped, and a link that brings a Failure is closed.
  void linger();

 private:
  class State;
  explicit Transport(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace flotilla

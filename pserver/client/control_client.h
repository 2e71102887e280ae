#pragma once

#include "flotilla/pserver/net/auth/token_check.h"
#include "flotilla/pserver/net/rpc/transport.h"

namespace flotilla {

// A link to a server or a master from a process that does not ask for a trainer's rank, such as a
// launcher or `flotilla status`. A ControlClientGate is at the other end.
//
// The credentials must outlive it. Use it from one thread at a time.
class ControlClient {
 public:
  // Starts to connect. `request` is sent once the token check has passed. Errors call the other end
  // `peer_name`.
  ControlClient(std::string peer_name, const std::string& endpoint, const Credentials& credentials,
                double timeout_seconds, Message request,
                proto::ChallengeRequest::Caller caller = proto::ChallengeRequest::CONTROL);

  // Makes progress, and returns the peer's next message if one has come. It returns within a few
  // hundredths of a second. Throws kConfiguration if the peer refuses this process, and kPeerLost
  // if the link ends or the peer's job fails.
  std::optional<Message> poll();

  // Sends a further message. Call it only after the first request has been answered.
  void send(Message message) { transport_.send(0, std::move(message)); }

  // Tells the peer why this process has failed, and waits a moment for that to arrive.
  void abort(const std::string& reason);

 private:
  std::string peer_name_;
  TokenCheck token_check_;
  Transport transport_;
  std::optional<Message> unsent_request_;
};

}  // namespace flotilla

#pragma once

#include "flotilla/pserver/net/auth/handshake.h"
#include "flotilla/pserver/net/rpc/transport.h"

namespace flotilla {

// A link to a server or a master from a process that is not a trainer.
class ControlClient {
 public:
  // It sends `request` once it is let in. `name` is what errors call the other end.
  ControlClient(std::string name, const std::string& endpoint, const Credentials& credentials,
                double timeout_seconds, Message request);

  // Returns within a few hundredths of a second. Throws kConfiguration if it is refused, and
  // kPeerLost if the link ends.
  std::optional<Message> poll();

  // Only after the request has had an answer.
  void send(Message message) { transport_.send(0, std::move(message)); }

 private:
  std::string name_;
  TokenExchange exchange_;
  Transport transport_;
  std::optional<Message> request_;  // Until it is sent.
};

}  // namespace flotilla

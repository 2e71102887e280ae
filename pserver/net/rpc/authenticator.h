#pragma once

#include <map>

#include "flotilla/pserver/net/auth/handshake.h"
#include "flotilla/pserver/net/rpc/transport.h"

namespace flotilla {

// Lets in the visitors that have the token. ControlClient is the other end.
class Authenticator {
 public:
  Authenticator(const Credentials& credentials, Transport& transport)
      : credentials_(credentials), transport_(transport) {}

  bool is_visitors(const LinkEvent& event) const;

  // Returns whether the event is from one that is in. It handles all others itself.
  bool admits(const LinkEvent& event);

  // After either, nothing more of this visitor's is admitted.
  void dismiss(int link) { visitors_.at(link).stage = Stage::kOut; }
  void refuse(int link, const std::string& reason);

 private:
  enum class Stage { kAtTheDoor, kIn, kOut };
  struct Visitor {
    TokenExchange exchange;
    Stage stage = Stage::kAtTheDoor;
  };

  const Credentials& credentials_;
  Transport& transport_;
  std::map<int, Visitor> visitors_;  // By link.
};

}  // namespace flotilla

#pragma once

#include <map>

#include "flotilla/pserver/net/auth/token_check.h"
#include "flotilla/pserver/net/rpc/transport.h"

namespace flotilla {

// Runs the listening side of a TokenCheck on each link from a ControlClient, such as a launcher or
// `flotilla status`. TrainerRegistry does that for the links from trainers.
//
// The credentials and the transport must outlive it. It is not thread-safe.
class ControlClientGate {
 public:
  // The gate takes only the clients that say that they are this kind of caller.
  ControlClientGate(const Credentials& credentials, Transport& transport,
                    proto::ChallengeRequest::Caller caller = proto::ChallengeRequest::CONTROL)
      : credentials_(credentials), transport_(transport), caller_(caller) {}

  // Returns whether the event is on a control client's link, or is the first message of one.
  bool is_from_control_client(const LinkEvent& event) const;

  // Returns true if the event comes from a client that has already passed the token check, and the
  // caller must handle it. Any other event is consumed here: it advances the check, or is dropped.
  bool lets_through(const LinkEvent& event);

  // Drops every later event of the link. The link stays open, so the client can read its answer.
  void ignore_from_now_on(int link) { clients_.at(link).stage = Stage::kIgnored; }

  // Leaves the later events of the link to whoever has taken it over.
  void forget(int link) { clients_.erase(link); }

  // Logs the reason, sends it to the client, and drops every later event of the link.
  void refuse(int link, const std::string& reason);

 private:
  enum class Stage { kCheckingToken, kAuthenticated, kIgnored };
  struct ClientState {
    TokenCheck token_check;
    Stage stage = Stage::kCheckingToken;
  };

  bool opens_control_link(const LinkEvent& event) const;

  const Credentials& credentials_;
  Transport& transport_;
  proto::ChallengeRequest::Caller caller_;
  std::map<int, ClientState> clients_;  // The key is the link.
};

}  // namespace flotilla

#include "flotilla/pserver/net/rpc/control_client_gate.h"

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla {

bool ControlClientGate::opens_control_link(const LinkEvent& event) const {
  return event.message && event.message->envelope.challenge_request().caller() == caller_;
}

bool ControlClientGate::is_from_control_client(const LinkEvent& event) const {
  return clients_.contains(event.link) || opens_control_link(event);
}

bool ControlClientGate::lets_through(const LinkEvent& event) {
  ClientState& client =
      clients_.try_emplace(event.link, ClientState{TokenCheck(credentials_)}).first->second;
  const Stage stage = client.stage;
  if (!event.message) clients_.erase(event.link);
  if (!event.message || stage != Stage::kCheckingToken) return stage == Stage::kAuthenticated;

  TokenCheck& check = client.token_check;
  if (!check.has_challenge() && !opens_control_link(event)) {
    // A server never passes the events of other callers here, so this is a master.
    refuse(event.link, "this is the port of a job's master, not of a server");
  } else if (!check.has_challenge()) {
    transport_.send(event.link, check.challenge());
  } else if (const auto reason = check.reason_to_refuse(*event.message)) {
    refuse(event.link, *reason);
  } else {
    client.stage = Stage::kAuthenticated;
    transport_.send(event.link, check.welcome());
  }
  return false;
}

void ControlClientGate::refuse(int link, const std::string& reason) {
  log(LogLevel::kWarning, "refused a caller from {}: {}", printable(transport_.peer(link)), reason);
  transport_.send(link, failure_message(reason, /*refused=*/true));
  ignore_from_now_on(link);
}

}  // namespace flotilla

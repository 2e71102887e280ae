#include "flotilla/pserver/net/rpc/authenticator.h"

#include "flotilla/runtime/base/log.h"

namespace flotilla {

bool Authenticator::is_visitors(const LinkEvent& event) const {
  return visitors_.contains(event.link) ||
         (event.message && event.message->envelope.knock().is_visitor());
}

bool Authenticator::admits(const LinkEvent& event) {
  Visitor& visitor =
      visitors_.try_emplace(event.link, Visitor{TokenExchange(credentials_)}).first->second;
  const Stage stage = visitor.stage;
  if (!event.message) visitors_.erase(event.link);
  if (!event.message || stage != Stage::kAtTheDoor) return stage == Stage::kIn;

  if (!event.message->envelope.knock().is_visitor() && !visitor.exchange.has_begun()) {
    refuse(event.link, "this is the port of a job's master, not of a server");
  } else if (!visitor.exchange.has_begun()) {
    transport_.send(event.link, visitor.exchange.challenge());
  } else if (const auto reason = visitor.exchange.reason_to_refuse(*event.message)) {
    refuse(event.link, *reason);
  } else {
    visitor.stage = Stage::kIn;
    transport_.send(event.link, visitor.exchange.welcome());
  }
  return false;
}

void Authenticator::refuse(int link, const std::string& reason) {
  log(LogLevel::kWarning, "refused a caller from {}: {}", printable(transport_.peer(link)), reason);
  transport_.send(link, failure_message(reason, true));
  dismiss(link);
}

}  // namespace flotilla

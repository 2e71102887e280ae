#include "flotilla/pserver/client/control_client.h"

namespace flotilla {

ControlClient::ControlClient(std::string name, const std::string& endpoint,
                             const Credentials& credentials, double timeout_seconds,
                             Message request)
    : name_(std::move(name)),
      exchange_(credentials),
      transport_(Transport::connect({endpoint}, credentials, timeout_seconds)),
      request_(std::move(request)) {
  Message knock;
  knock.envelope.mutable_knock()->set_is_visitor(true);
  send(std::move(knock));
}

std::optional<Message> ControlClient::poll() {
  std::optional<LinkEvent> event = transport_.poll();
  if (!event) return std::nullopt;
  if (!event->message)
    fail(event->is_refusal ? ErrorCode::kConfiguration : ErrorCode::kPeerLost, "{} {}", name_,
         event->loss);
  const proto::Envelope& envelope = event->message->envelope;
  if (envelope.has_failure()) {
    fail(envelope.failure().refused() ? ErrorCode::kConfiguration : ErrorCode::kPeerLost,
         "{} refused this process: {}", name_, printable(envelope.failure().reason()));
  }
  if (!request_) return std::move(event->message);

  if (!exchange_.has_begun() && envelope.has_challenge()) {
    send(exchange_.hello(envelope.challenge()));
  } else if (exchange_.has_begun() && exchange_.trusts(envelope.welcome())) {
    transport_.trust(0);
    send(std::move(*request_));
    request_.reset();
  } else {
    fail(ErrorCode::kConfiguration, "{} does not have the job's token", name_);
  }
  return std::nullopt;
}

}  // namespace flotilla

#include "flotilla/pserver/client/control_client.h"

#include "flotilla/runtime/base/fail.h"

namespace flotilla {

ControlClient::ControlClient(std::string peer_name, const std::string& endpoint,
                             const Credentials& credentials, double timeout_seconds,
                             Message request, proto::ChallengeRequest::Caller caller)
    : peer_name_(std::move(peer_name)),
      token_check_(credentials),
      transport_(Transport::connect({endpoint}, credentials, timeout_seconds)),
      unsent_request_(std::move(request)) {
  Message opening;
  opening.envelope.mutable_challenge_request()->set_caller(caller);
  send(std::move(opening));
}

std::optional<Message> ControlClient::poll() {
  std::optional<LinkEvent> event = transport_.poll();
  if (!event) return std::nullopt;
  if (!event->message)
    fail(event->is_refusal ? ErrorCode::kConfiguration : ErrorCode::kPeerLost, "{} {}", peer_name_,
         event->end_reason);
  const proto::Envelope& envelope = event->message->envelope;
  if (envelope.has_failure()) {
    const std::string reason = printable(envelope.failure().reason());
    if (!envelope.failure().refused()) throw Error(ErrorCode::kPeerLost, reason);
    fail(ErrorCode::kConfiguration, "{} refused this process: {}", peer_name_, reason);
  }
  if (!unsent_request_) return std::move(event->message);

  if (!token_check_.has_challenge() && envelope.has_challenge()) {
    send(token_check_.hello(envelope.challenge()));
  } else if (token_check_.has_challenge() && token_check_.server_has_token(envelope.welcome())) {
    transport_.trust(0);
    send(std::move(*unsent_request_));
    unsent_request_.reset();
  } else {
    fail(ErrorCode::kConfiguration, "{} does not have the job's token", peer_name_);
  }
  return std::nullopt;
}

void ControlClient::abort(const std::string& reason) {
  send(failure_message(reason));
  transport_.linger();
}

}  // namespace flotilla

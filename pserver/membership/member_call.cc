#include "flotilla/pserver/membership/member_call.h"

#include "flotilla/pserver/net/auth/job_check.h"

namespace flotilla {

MemberCall::MemberCall(const Job& job, const Credentials& credentials, Transport& transport,
                       int server, proto::Introduction own)
    : job_(job),
      transport_(transport),
      server_(server),
      own_(std::move(own)),
      token_check_(credentials),
      link_(transport.dial(job.server_endpoints.at(server))) {
  const int rank = own_.member().is_pinned() ? own_.member().index() : own_.slice().number();
  describe_trainer(job, rank, server, *own_.mutable_job());
  Message opening;
  opening.envelope.mutable_challenge_request()->set_caller(proto::ChallengeRequest::MEMBER);
  transport_.send(link_, std::move(opening));
}

std::optional<proto::Introduction> MemberCall::advance(const LinkEvent& event) {
  const std::string server = job_.server_name(server_);
  if (!event.message) {
    fail(event.is_refusal ? ErrorCode::kConfiguration : ErrorCode::kPeerLost, "{} {}", server,
         event.end_reason);
  }
  const proto::Envelope& answer = event.message->envelope;
  if (answer.has_failure()) {
    const std::string reason = printable(answer.failure().reason());
    if (!answer.failure().refused()) throw Error(ErrorCode::kPeerLost, reason);
    fail(ErrorCode::kConfiguration, "{} refused this process: {}", server, reason);
  }
  if (is_trusted_ && answer.has_introduction()) return answer.introduction();
  Message next;
  if (answer.has_challenge() && !token_check_.has_challenge()) {
    // A server of a job with no views reads the description here, and says what differs.
    next = token_check_.hello(answer.challenge());
    next.envelope.mutable_hello()->MergeFrom(own_.job());
  } else if (token_check_.has_challenge() && token_check_.server_has_token(answer.welcome())) {
    is_trusted_ = true;
    transport_.trust(link_);
    *next.envelope.mutable_introduction() = own_;
  } else {
    fail(ErrorCode::kConfiguration, "{} does not have the job's token", server);
  }
  transport_.send(link_, std::move(next));
  return std::nullopt;
}

std::optional<std::string> reason_to_refuse_member(const Job& job, int server,
                                                   const proto::Introduction& caller) {
  if (auto reason = reason_to_refuse_trainer(job, server, caller.job())) return reason;
  const proto::Member& member = caller.member();
  const bool is_valid =
      caller.has_slice()
          ? caller.slice().number() == caller.job().rank()
          : member.id() != 0 && (!member.is_pinned() || member.index() == caller.job().rank()) &&
                (!member.is_server() ||
                 (member.index() > server && member.index() < job.server_count()));
  if (is_valid) return std::nullopt;
  return "it has no place in this job";
}

}  // namespace flotilla

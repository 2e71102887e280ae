#include "flotilla/pserver/server/bootstrap_service.h"

#include <set>

#include "flotilla/pserver/net/auth/job_check.h"
#include "flotilla/runtime/base/awake_clock.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/tensor/byte_tensor.h"

namespace flotilla {

BootstrapService::BootstrapService(const Credentials& credentials, Transport& transport)
    : transport_(transport), gate_(credentials, transport, proto::ChallengeRequest::BOOTSTRAP) {}

std::string BootstrapService::await_value(const Job& job, const Cancellation& cancellation,
                                          const AskOthers& ask_others) {
  job_id_ = job.id;
  log(LogLevel::kInfo, "{} is listening for trainer 0, which plans the job first",
      job.server_name(0));
  try {
    wait_for_writer(job, cancellation, ask_others);
  } catch (const Error& error) {
    for (const auto& [link, can_write] : waiting_)
      transport_.send(link, failure_message(error.what()));
    transport_.linger();
    throw;
  }
  for (const auto& [link, can_write] : std::exchange(waiting_, {})) send_value(link);
  return std::string(bytes_in_tensor(value_.value_or(Tensor())));
}

void BootstrapService::keep_value(const Job& job, const std::string& value) {
  job_id_ = job.id;
  value_ = tensor_of_bytes(value);
}

// The writer may take any time, as long as its heartbeats come.
void BootstrapService::wait_for_writer(const Job& job, const Cancellation& cancellation,
                                       const AskOthers& ask_others) {
  constexpr double kSecondsToAskOthers = 1;
  AwakeClock clock;
  std::set<int> turned_away;
  for (double absent_since = 0; !value_;) {
    cancellation.check();
    const double now = clock.seconds();
    if (const std::optional<std::string> value =
            ask_others && !writer_ ? ask_others() : std::nullopt)
      return keep_value(job, *value);
    may_appoint_writer_ = !ask_others || now > kSecondsToAskOthers;
    appoint_writer();
    if (writer_) absent_since = now;
    if (now - absent_since > job.timeout_seconds) {
      fail(ErrorCode::kPeerLost, "trainer 0 did not join {} within {} s", job.server_name(0),
           job.timeout_seconds);
    }
    const std::optional<LinkEvent> event = transport_.poll();
    if (!event || handle(*event) || !event->message || !turned_away.insert(event->link).second)
      continue;
    transport_.send(event->link,
                    failure_message("server 0 is still waiting for trainer 0 to plan the job"));
  }
}

bool BootstrapService::handle(const LinkEvent& event) {
  if (!gate_.is_from_control_client(event)) return false;
  if (!gate_.lets_through(event)) return true;
  if (event.link == writer_) {
    handle_writer_event(event);
  } else if (event.message && event.message->envelope.has_bootstrap_request()) {
    handle_request(event.link, event.message->envelope.bootstrap_request());
  } else {
    waiting_.erase(event.link);
  }
  appoint_writer();
  return true;
}

void BootstrapService::handle_request(int link, const proto::BootstrapRequest& request) {
  if (!job_id_) {
    gate_.refuse(link,
                 "this process asks for a plan that the server's program does not make; every "
                 "process must run the same command");
  } else if (const auto reason = reason_to_refuse_job_id(*job_id_, request.job_id())) {
    gate_.refuse(link, *reason);
  } else if (value_) {
    send_value(link);
  } else {
    log(LogLevel::kDebug, "{} waits for the value", printable(request.caller_name()));
    waiting_[link] = request.can_write();
  }
}

// A writer that is killed has changed nothing, so another may take its place.
void BootstrapService::handle_writer_event(const LinkEvent& event) {
  writer_.reset();
  if (event.message && event.message->envelope.has_bootstrap_value() &&
      event.message->tensors.size() == 1) {
    value_ = event.message->tensors.front();
    return;
  }
  waiting_.erase(event.link);
  transport_.close(event.link);
  if (!event.message) {
    log(LogLevel::kWarning, "trainer 0 left before it began: it {}", event.end_reason);
    return;
  }
  fail(ErrorCode::kPeerLost, "trainer 0 failed: {}",
       printable(event.message->envelope.failure().reason()));
}

void BootstrapService::appoint_writer() {
  for (const auto& [link, can_write] : waiting_) {
    if (value_ || writer_ || !can_write || !may_appoint_writer_) continue;
    writer_ = link;
    transport_.trust(link);
    Message order;
    order.envelope.mutable_bootstrap_order();
    transport_.send(link, std::move(order));
  }
}

void BootstrapService::send_value(int link) {
  Message answer;
  answer.envelope.mutable_bootstrap_value();
  answer.tensors = {value_.value_or(Tensor())};
  transport_.send(link, std::move(answer));
  gate_.ignore_from_now_on(link);
}

}  // namespace flotilla

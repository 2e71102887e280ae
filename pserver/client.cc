#include "flotilla/pserver/client.h"

#include <algorithm>
#include <set>

#include "flotilla/pserver/awake_clock.h"
#include "flotilla/pserver/handshake.h"
#include "flotilla/runtime/log.h"

namespace flotilla {

Client::Client(Job job, int rank, std::shared_ptr<const Cancellation> cancellation)
    : job_(std::move(job)),
      rank_(rank),
      cancellation_(std::move(cancellation)),
      transport_(std::make_unique<Transport>(
          Transport::connect(job_.server_endpoints, job_.timeout_seconds))) {
  log(LogLevel::kDebug, "trainer {} is connecting to {}", rank_,
      printable(join(job_.server_endpoints)));
  std::vector<Message> hellos;
  hellos.reserve(server_count());
  for (int server = 0; server < server_count(); ++server) {
    hellos.push_back(hello_message(job_, rank_, server));
  }
  job_.is_loaded = std::ranges::all_of(
      exchange(std::move(hellos), proto::Envelope::kWelcome),
      [](const Message& answer) { return answer.envelope.welcome().is_loaded(); });
}

template <typename Action>
void Client::guarded(Action action) {
  if (ending_) throw Error(*ending_);
  try {
    action();
  } catch (const Error& error) {
    give_up(error);
    throw;
  }
}

std::vector<Message> Client::exchange(std::vector<Message> requests,
                                      proto::Envelope::BodyCase answer,
                                      std::vector<Message> followers) {
  std::vector<Message> answers(requests.size());
  guarded([&] {
    std::set<int> awaited;
    for (int server = 0; server < server_count(); ++server) {
      if (requests[server].envelope.body_case() == proto::Envelope::BODY_NOT_SET) continue;
      transport_->send(server, std::move(requests[server]));
      awaited.insert(server);
    }
    const bool is_followed = !followers.empty();
    send_each(std::move(followers));
    AwakeClock clock;
    for (double next_notice = kSecondsBetweenNotices; !awaited.empty();) {
      if (clock.seconds() > next_notice) {
        log(LogLevel::kWarning, "waiting for {}{}, for {:.0f} s so far",
            answer == proto::Envelope::kWelcome ? "" : "other trainers or for ",
            job_.server_name(*awaited.begin()), next_notice);
        next_notice *= 2;
      }
      std::optional<LinkEvent> event = next_answer();
      if (!event) continue;
      if (event->message->envelope.body_case() != answer || awaited.erase(event->link) == 0) {
        fail(ErrorCode::kBadData, "{} answered out of turn", job_.server_name(event->link));
      }
      answers[event->link] = std::move(*event->message);
      if (answer == proto::Envelope::kStopped) transport_->close(event->link);
    }
    if (is_followed) finish_sending();
  });
  return answers;
}

void Client::post(std::vector<Message> requests) {
  guarded([&] {
    send_each(std::move(requests));
    finish_sending();
  });
}

void Client::stop() {
  Message request;
  request.envelope.mutable_stop();
  exchange(std::vector(server_count(), request), proto::Envelope::kStopped);
  ending_.emplace(ErrorCode::kFailedPrecondition, "this trainer has called stop_worker");
  transport_.reset();
}

void Client::abort(const std::string& reason) {
  if (!ending_) give_up(Error(ErrorCode::kFailedPrecondition, reason));
}

// An event that it returns has a message.
std::optional<LinkEvent> Client::next_answer() {
  cancellation_->check();
  std::optional<LinkEvent> event = transport_->poll();
  if (!event || (event->message && !event->message->envelope.has_failure())) return event;
  transport_->close(event->link);
  const std::string server = job_.server_name(event->link);
  if (!event->message) fail(ErrorCode::kPeerLost, "{} {}", server, event->loss);
  const proto::Failure& failure = event->message->envelope.failure();
  if (failure.refused()) {
    fail(ErrorCode::kConfiguration, "{} refused trainer {}: {}", server, rank_,
         printable(failure.reason()));
  }
  throw Error(ErrorCode::kPeerLost, printable(failure.reason()));
}

void Client::send_each(std::vector<Message> messages) {
  for (int server = 0; server < std::ssize(messages); ++server)
    transport_->send(server, std::move(messages[server]));
}

void Client::finish_sending() {
  while (transport_->is_sending()) {
    if (const std::optional<LinkEvent> event = next_answer()) {
      fail(ErrorCode::kBadData, "{} answered out of turn", job_.server_name(event->link));
    }
  }
}

void Client::give_up(const Error& error) {
  // A loss is passed on as it is, so that every process names the first cause.
  const std::string reason = error.code() == ErrorCode::kPeerLost
                                 ? error.what()
                                 : fmt::format("trainer {} failed: {}", rank_, error.what());
  ending_ = error;
  for (int server = 0; server < server_count(); ++server) {
    transport_->send(server, failure_message(reason));
  }
  transport_->linger();
  transport_.reset();
}

}  // namespace flotilla

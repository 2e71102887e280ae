#include "flotilla/pserver/client/client.h"

#include <algorithm>

#include "flotilla/pserver/net/auth/handshake.h"
#include "flotilla/runtime/base/awake_clock.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/base/profiled_span.h"
#include "flotilla/runtime/base/spare_core.h"

namespace flotilla {
namespace {

// Logs a long wait, less and less often.
class WaitNotices {
 public:
  void note(const char* others, const Job& job, int server) {
    if (clock_.seconds() <= next_) return;
    log(LogLevel::kWarning, "waiting for {}{}, for {:.0f} s so far", others,
        job.server_name(server), next_);
    next_ *= 2;
  }

 private:
  AwakeClock clock_;
  double next_ = kSecondsBetweenNotices;
};

bool is_empty(const Message& message) {
  return message.envelope.body_case() == proto::Envelope::BODY_NOT_SET;
}

}  // namespace

template <typename Action>
void Client::guarded(Action action) {
  if (ending_) throw Error(*ending_);
  const ProfiledSpan span("(waiting for servers, and gRPC)");
  try {
    action();
  } catch (const Error& error) {
    give_up(error);
    throw;
  }
}

// take(server, message) returns whether that server has now said all.
template <typename Take>
void Client::await(std::set<int> servers, const char* others, Take take) {
  for (WaitNotices notices; !servers.empty();) {
    notices.note(others, job_, *servers.begin());
    std::optional<LinkEvent> event = next_answer();
    if (!event || !event->message) continue;
    if (!servers.contains(event->link)) fail_out_of_turn(event->link);
    if (take(event->link, std::move(*event->message))) servers.erase(event->link);
  }
}

Client::Client(Job job, int rank, std::shared_ptr<const Cancellation> cancellation)
    : job_(std::move(job)), rank_(rank), cancellation_(std::move(cancellation)) {
  const Credentials credentials = Credentials::from_environment();
  transport_ = std::make_unique<Transport>(
      Transport::connect(job_.server_endpoints, credentials, job_.timeout_seconds));
  log(LogLevel::kDebug, "trainer {} is connecting to {}", rank_,
      printable(join(job_.server_endpoints)));
  guarded([&] { greet(credentials); });
}

void Client::greet(const Credentials& credentials) {
  std::set<int> servers;
  for (int server = 0; server < server_count(); ++server) {
    Message knock;
    knock.envelope.mutable_knock();
    transport_->send(server, std::move(knock));
    servers.insert(server);
  }
  job_.is_loaded = true;
  std::vector<TokenExchange> exchanges(server_count(), TokenExchange(credentials));
  await(std::move(servers), "", [&](int server, const Message& answer) {
    TokenExchange& exchange = exchanges[server];
    if (answer.envelope.has_challenge() && !exchange.has_begun()) {
      Message hello = exchange.hello(answer.envelope.challenge());
      describe_trainer(job_, rank_, server, *hello.envelope.mutable_hello());
      transport_->send(server, std::move(hello));
      return false;
    }
    if (!answer.envelope.has_welcome() || !exchange.has_begun()) fail_out_of_turn(server);
    const proto::Welcome& welcome = answer.envelope.welcome();
    if (!exchange.trusts(welcome))
      fail(ErrorCode::kConfiguration, "{} does not have the job's token", job_.server_name(server));
    transport_->trust(server);
    job_.is_loaded = job_.is_loaded && welcome.is_loaded();
    lives_ += hash_text(std::to_string(server), welcome.life());
    return true;
  });
}

std::vector<Message> Client::exchange(std::vector<Message> requests,
                                      proto::Envelope::BodyCase answer,
                                      std::vector<Message> followers) {
  std::vector<Message> answers(requests.size());
  guarded([&] {
    std::set<int> asked;
    for (int server = 0; server < server_count(); ++server) {
      if (!is_empty(requests[server])) asked.insert(server);
    }
    const bool is_followed = !followers.empty();
    send_each(std::move(requests));
    send_each(std::move(followers));
    SpareCoreUse::offer();
    await(std::move(asked), "other trainers or for ", [&](int server, Message message) {
      if (message.envelope.body_case() != answer) fail_out_of_turn(server);
      answers[server] = std::move(message);
      if (answer == proto::Envelope::kStopped) transport_->close(server);
      return true;
    });
    if (is_followed) finish_sending();
  });
  take_news(answers);
  return answers;
}

void Client::take_news(const std::vector<Message>& answers) {
  if (answers.front().envelope.has_news()) {
    news_.set_is_wanted(answers.front().envelope.news().is_wanted());
    news_.set_saved(answers.front().envelope.news().saved());
  }
  for (const Message& answer : answers) {
    if (answer.envelope.news().is_preempted()) news_.set_is_preempted(true);
  }
}

void Client::fail_out_of_turn(int server) const {
  fail(ErrorCode::kBadData, "{} answered out of turn", job_.server_name(server));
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
  if (!event->message)
    fail(event->is_refusal ? ErrorCode::kConfiguration : ErrorCode::kPeerLost, "{} {}", server,
         event->loss);
  const proto::Failure& failure = event->message->envelope.failure();
  if (failure.refused()) {
    fail(ErrorCode::kConfiguration, "{} refused trainer {}: {}", server, rank_,
         printable(failure.reason()));
  }
  throw Error(ErrorCode::kPeerLost, printable(failure.reason()));
}

void Client::send_each(std::vector<Message> messages) {
  for (int server = 0; server < std::ssize(messages); ++server) {
    if (!is_empty(messages[server])) transport_->send(server, std::move(messages[server]));
  }
}

void Client::finish_sending() {
  for (WaitNotices notices; const std::optional<int> server = transport_->sending_link();) {
    notices.note("", job_, *server);
    if (const std::optional<LinkEvent> event = next_answer()) fail_out_of_turn(event->link);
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

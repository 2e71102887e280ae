#include "flotilla/pserver/client/client.h"

#include <algorithm>

#include "flotilla/pserver/client/wait_notices.h"
#include "flotilla/pserver/net/auth/job_check.h"
#include "flotilla/pserver/net/auth/token_check.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/idle_core.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/base/profiled_span.h"

namespace flotilla {
namespace {

bool is_empty(const Message& message) {
  return message.envelope.body_case() == proto::Envelope::BODY_NOT_SET;
}

}  // namespace

// If `action` throws, this passes the error on to the servers before the caller sees it.
template <typename Action>
void Client::run_or_fail_job(Action action) {
  if (final_error_) throw Error(*final_error_);
  const ProfiledSpan span("(waiting for servers, and gRPC)");
  try {
    if (begun_.valid()) await_begun_exchange();
    action();
  } catch (const Error& error) {
    fail_job(error);
    throw;
  }
}

// Calls `handle(server, message)` for each answer, until it has returned true for every server.
// `also_awaited` goes before the server's name when a long wait is logged.
template <typename Handler>
void Client::await_answers(std::set<int> servers, const char* also_awaited, Handler handle) {
  for (WaitNotices notices; !servers.empty();) {
    notices.log_if_due(also_awaited, job_, *servers.begin());
    std::optional<LinkEvent> event = poll_for_answer();
    if (!event || !event->message) continue;
    if (!servers.contains(event->link)) fail_out_of_turn(event->link);
    if (handle(event->link, std::move(*event->message))) servers.erase(event->link);
  }
}

Client::Client(Job job, int rank, std::shared_ptr<const Cancellation> cancellation)
    : job_(std::move(job)),
      rank_(rank),
      cancellation_(std::move(cancellation)),
      checkpoint_statuses_(server_count()) {
  const Credentials credentials = Credentials::from_environment();
  transport_ = std::make_unique<Transport>(
      Transport::connect(job_.server_endpoints, credentials, job_.timeout_seconds));
  log(LogLevel::kDebug, "trainer {} is connecting to {}", rank_,
      printable(join(job_.server_endpoints)));
  run_or_fail_job([&] { join_servers(credentials); });
}

Client::~Client() { abandon_begun_exchange(); }

// Runs the token check with every server, and asks each for this rank.
void Client::join_servers(const Credentials& credentials) {
  std::set<int> servers;
  for (int server = 0; server < server_count(); ++server) {
    Message request;
    request.envelope.mutable_challenge_request();
    transport_->send(server, std::move(request));
    servers.insert(server);
  }
  job_.is_loaded = true;
  std::vector<TokenCheck> token_checks(server_count(), TokenCheck(credentials));
  await_answers(std::move(servers), "", [&](int server, const Message& answer) {
    TokenCheck& check = token_checks[server];
    if (answer.envelope.has_challenge() && !check.has_challenge()) {
      Message hello = check.hello(answer.envelope.challenge());
      describe_trainer(job_, rank_, server, *hello.envelope.mutable_hello());
      transport_->send(server, std::move(hello));
      return false;
    }
    if (!answer.envelope.has_welcome() || !check.has_challenge()) fail_out_of_turn(server);
    const proto::Welcome& welcome = answer.envelope.welcome();
    if (!check.server_has_token(welcome))
      fail(ErrorCode::kConfiguration, "{} does not have the job's token", job_.server_name(server));
    transport_->trust(server);
    job_.is_loaded = job_.is_loaded && welcome.is_loaded();
    server_instances_hash_ += hash_text(std::to_string(server), welcome.instance_id());
    return true;
  });
}

std::vector<Message> Client::exchange(std::vector<Message> requests,
                                      proto::Envelope::BodyCase answer,
                                      std::vector<Message> posts) {
  std::vector<Message> answers;
  run_or_fail_job([&] { answers = send_and_await(std::move(requests), answer, std::move(posts)); });
  update_checkpoint_status(answers);
  if (answer != proto::Envelope::kStopped) carry_written_parts();
  return answers;
}

std::vector<Message> Client::send_and_await(std::vector<Message> requests,
                                            proto::Envelope::BodyCase answer,
                                            std::vector<Message> posts) {
  std::vector<Message> answers(requests.size());
  std::set<int> asked;
  for (int server = 0; server < server_count(); ++server) {
    if (!is_empty(requests[server])) asked.insert(server);
  }
  const bool has_posts = !posts.empty();
  send_each(std::move(requests));
  send_each(std::move(posts));
  IdleCoreListener::notify();
  await_answers(std::move(asked), "other trainers or for ", [&](int server, Message message) {
    if (message.envelope.body_case() != answer) fail_out_of_turn(server);
    answers[server] = std::move(message);
    if (answer == proto::Envelope::kStopped) transport_->close(server);
    return true;
  });
  if (has_posts) finish_sending();
  return answers;
}

void Client::begin_exchange(std::vector<Message> posts, std::vector<Message> requests,
                            proto::Envelope::BodyCase answer, Timing timing) {
  run_or_fail_job([&] {
    const auto delay = timing == Timing::kJustInTime ? timer_.delay() : ExchangeTimer::Seconds(0);
    if (!background_) background_.emplace();
    begun_at_ = std::chrono::steady_clock::now();
    is_wanted_ = {};
    begun_ = background_->start(
        [this, answer, first = std::move(posts), second = std::move(requests),
         is_wanted = is_wanted_.get_future().share(), due = begun_at_ + delay]() mutable {
          send_each(std::move(first));
          if (std::chrono::steady_clock::now() < due) finish_sending();
          is_wanted.wait_until(due);
          const auto sent_at = std::chrono::steady_clock::now();
          begun_answers_ = send_and_await(std::move(second), answer, {});
          begun_round_trip_ = std::chrono::steady_clock::now() - sent_at;
        });
  });
}

void Client::await_begun_exchange() {
  const ExchangeTimer::Seconds work = std::chrono::steady_clock::now() - begun_at_;
  is_wanted_.set_value();
  IdleCoreListener::notify();
  begun_.get();
  timer_.note(work, begun_round_trip_);
}

std::vector<Message> Client::finish_exchange() {
  run_or_fail_job([] {});
  update_checkpoint_status(begun_answers_);
  carry_written_parts();
  return std::exchange(begun_answers_, {});
}

void Client::abandon_begun_exchange() {
  is_abandoned_ = true;
  if (!begun_.valid()) return;
  is_wanted_.set_value();
  std::exchange(begun_, {}).wait();
}

void Client::update_checkpoint_status(const std::vector<Message>& answers) {
  bool is_preempted = checkpoint_status().is_preempted();
  for (size_t server = 0; server < answers.size(); ++server) {
    if (!answers[server].envelope.has_checkpoint_status()) continue;
    const proto::CheckpointStatus& heard = answers[server].envelope.checkpoint_status();
    is_preempted = is_preempted || heard.is_preempted();
    // The answers to a read that was begun early may be older than others that have come since.
    if (heard.begun() >= checkpoint_statuses_[server].begun()) checkpoint_statuses_[server] = heard;
  }
  checkpoint_statuses_.front().set_is_preempted(is_preempted);
}

// Servers do not talk to each other, so trainers tell server 0 when the others' parts are written.
void Client::carry_written_parts() {
  const int64_t number = checkpoint_status().awaited_number();
  if (number <= carried_number_) return;
  const auto is_written = [&](const auto& status) { return status.written_number() == number; };
  if (!std::ranges::all_of(std::span(checkpoint_statuses_).subspan(1), is_written)) return;
  std::vector<Message> requests(server_count());
  proto::WrittenParts& written = *requests.front().envelope.mutable_written_parts();
  written.set_number(carried_number_ = number);
  for (const proto::CheckpointStatus& status : checkpoint_statuses_)
    *written.add_parts() = status.written_part();
  post(std::move(requests));
}

void Client::fail_out_of_turn(int server) const {
  fail(ErrorCode::kBadData, "{} answered out of turn", job_.server_name(server));
}

void Client::post(std::vector<Message> requests) {
  run_or_fail_job([&] {
    send_each(std::move(requests));
    finish_sending();
  });
}

void Client::check_links() {
  run_or_fail_job([&] {
    if (const std::optional<LinkEvent> event = poll_for_answer()) fail_out_of_turn(event->link);
  });
}

void Client::stop() {
  Message request;
  request.envelope.mutable_stop();
  exchange(std::vector(server_count(), request), proto::Envelope::kStopped);
  final_error_.emplace(ErrorCode::kFailedPrecondition, "this trainer has called stop_worker");
  transport_.reset();
}

void Client::abort(const std::string& reason) {
  if (!final_error_) fail_job(Error(ErrorCode::kFailedPrecondition, reason));
}

// Returns an event with an answer, if one has come. Throws if a link has ended or brings a Failure.
std::optional<LinkEvent> Client::poll_for_answer() {
  cancellation_->check();
  if (is_abandoned_) fail(ErrorCode::kCancelled, "the answer is no longer wanted");
  std::optional<LinkEvent> event = transport_->poll();
  if (!event || (event->message && !event->message->envelope.has_failure())) return event;
  transport_->close(event->link);
  const std::string server = job_.server_name(event->link);
  if (!event->message)
    fail(event->is_refusal ? ErrorCode::kConfiguration : ErrorCode::kPeerLost, "{} {}", server,
         event->end_reason);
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
    notices.log_if_due("", job_, *server);
    if (const std::optional<LinkEvent> event = poll_for_answer()) fail_out_of_turn(event->link);
  }
}

void Client::fail_job(const Error& error) {
  abandon_begun_exchange();
  // The error for a lost peer is passed on unchanged, so that every process names the first cause.
  const std::string reason = error.code() == ErrorCode::kPeerLost
                                 ? error.what()
                                 : fmt::format("trainer {} failed: {}", rank_, error.what());
  final_error_ = error;
  for (int server = 0; server < server_count(); ++server) {
    transport_->send(server, failure_message(reason));
  }
  transport_->linger();
  transport_.reset();
}

}  // namespace flotilla

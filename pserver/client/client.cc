#include "flotilla/pserver/client/client.h"

#include <algorithm>

#include "flotilla/pserver/protocol/wait_notices.h"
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

Client::Client(Job job, int rank, std::shared_ptr<const Cancellation> cancellation,
               const ConnectToServers& connect)
    : job_(std::move(job)),
      cancellation_(std::move(cancellation)),
      links_(connect(job_, rank, cancellation_)),
      checkpoint_statuses_(server_count()) {
  job_.is_loaded = links_->is_loaded();
}

Client::~Client() { abandon_begun_exchange(); }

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
  for (WaitNotices notices; !asked.empty();) {
    notices.log_if_due([&] { return "other trainers or for " + job_.server_name(*asked.begin()); });
    std::optional<ServerLinks::Answer> next = poll_for_answer();
    if (!next) continue;
    if (asked.erase(next->server) == 0 || next->message.envelope.body_case() != answer)
      fail_out_of_turn(job_, next->server);
    answers[next->server] = std::move(next->message);
  }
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

void Client::post(std::vector<Message> requests) {
  run_or_fail_job([&] {
    send_each(std::move(requests));
    finish_sending();
  });
}

void Client::check_links() {
  run_or_fail_job([&] { expect_no_answer(); });
}

void Client::stop() {
  Message request;
  request.envelope.mutable_stop();
  exchange(std::vector(server_count(), request), proto::Envelope::kStopped);
  run_or_fail_job([&] { links_->leave(); });
  final_error_.emplace(ErrorCode::kFailedPrecondition, "this trainer has called stop_worker");
  links_.reset();
}

void Client::abort(const std::string& reason) {
  if (!final_error_) fail_job(Error(ErrorCode::kFailedPrecondition, reason));
}

std::optional<ServerLinks::Answer> Client::poll_for_answer() {
  cancellation_->check();
  if (is_abandoned_) fail(ErrorCode::kCancelled, "the answer is no longer wanted");
  return links_->poll();
}

void Client::expect_no_answer() {
  if (const auto answer = poll_for_answer()) fail_out_of_turn(job_, answer->server);
}

void Client::send_each(std::vector<Message> messages) {
  for (int server = 0; server < std::ssize(messages); ++server) {
    if (!is_empty(messages[server])) links_->send(server, std::move(messages[server]));
  }
}

void Client::finish_sending() {
  for (WaitNotices notices; const std::optional<int> server = links_->sending_to();) {
    notices.log_if_due([&] { return job_.server_name(*server); });
    expect_no_answer();
  }
}

void Client::fail_job(const Error& error) {
  abandon_begun_exchange();
  final_error_ = error;
  links_->abort(error);
  links_.reset();
}

}  // namespace flotilla

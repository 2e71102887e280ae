#include "flotilla/pserver/client/direct_links.h"

#include <set>

#include "flotilla/pserver/net/auth/job_check.h"
#include "flotilla/pserver/net/auth/token_check.h"
#include "flotilla/pserver/net/rpc/transport.h"
#include "flotilla/pserver/protocol/wait_notices.h"
#include "flotilla/runtime/base/hash.h"

namespace flotilla {
namespace {

class DirectLinks final : public ServerLinks {
 public:
  DirectLinks(Job job, int rank) : job_(std::move(job)), rank_(rank) {}

  // Runs the token check with every server, and asks each for this rank.
  void join(const Cancellation& cancellation) {
    std::set<int> awaited;
    for (int server = 0; server < job_.server_count(); ++server) {
      Message request;
      request.envelope.mutable_challenge_request();
      send(server, std::move(request));
      awaited.insert(server);
    }
    std::vector<TokenCheck> token_checks(job_.server_count(), TokenCheck(credentials_));
    for (WaitNotices notices; !awaited.empty();) {
      notices.log_if_due([&] { return job_.server_name(*awaited.begin()); });
      cancellation.check();
      const std::optional<Answer> answer = poll();
      if (!answer) continue;
      if (!awaited.contains(answer->server)) fail_out_of_turn(job_, answer->server);
      if (advance_join(*answer, token_checks[answer->server])) awaited.erase(answer->server);
    }
  }

  bool is_loaded() const override { return is_loaded_; }
  uint64_t server_instances_hash() const override { return server_instances_hash_; }
  void send(int server, Message request) override { transport_.send(server, std::move(request)); }
  std::optional<int> sending_to() const override { return transport_.sending_link(); }

  std::optional<Answer> poll() override {
    std::optional<LinkEvent> event = transport_.poll();
    if (!event) return std::nullopt;
    if (event->message && !event->message->envelope.has_failure()) {
      if (event->message->envelope.has_stopped()) transport_.close(event->link);
      return Answer{event->link, *std::move(event->message)};
    }
    transport_.close(event->link);
    const std::string server = job_.server_name(event->link);
    if (!event->message) {
      fail(event->is_refusal ? ErrorCode::kConfiguration : ErrorCode::kPeerLost, "{} {}", server,
           event->end_reason);
    }
    const proto::Failure& failure = event->message->envelope.failure();
    if (failure.refused()) {
      fail(ErrorCode::kConfiguration, "{} refused trainer {}: {}", server, rank_,
           printable(failure.reason()));
    }
    throw Error(ErrorCode::kPeerLost, printable(failure.reason()));
  }

  void abort(const Error& error) override {
    for (int server = 0; server < job_.server_count(); ++server)
      send(server, failure_message(failure_reason(rank_, error)));
    transport_.linger();
  }

 private:
  // Returns whether the server has accepted the rank.
  bool advance_join(const Answer& answer, TokenCheck& check) {
    const int server = answer.server;
    const proto::Envelope& envelope = answer.message.envelope;
    if (envelope.has_challenge() && !check.has_challenge()) {
      Message hello = check.hello(envelope.challenge());
      describe_trainer(job_, rank_, server, *hello.envelope.mutable_hello());
      send(server, std::move(hello));
      return false;
    }
    if (!envelope.has_welcome() || !check.has_challenge()) fail_out_of_turn(job_, server);
    const proto::Welcome& welcome = envelope.welcome();
    if (!check.server_has_token(welcome)) {
      fail(ErrorCode::kConfiguration, "{} does not have the job's token", job_.server_name(server));
    }
    transport_.trust(server);
    is_loaded_ = is_loaded_ && welcome.is_loaded();
    server_instances_hash_ += hash_text(std::to_string(server), welcome.instance_id());
    return true;
  }

  const Job job_;
  const int rank_;
  const Credentials credentials_ = Credentials::from_environment();
  // Link i leads to server i.
  Transport transport_ =
      Transport::connect(job_.server_endpoints, credentials_, job_.timeout_seconds);
  bool is_loaded_ = true;
  uint64_t server_instances_hash_ = 0;
};

}  // namespace

std::unique_ptr<ServerLinks> connect_directly(
    const Job& job, int rank, const std::shared_ptr<const Cancellation>& cancellation) {
  auto links = std::make_unique<DirectLinks>(job, rank);
  log(LogLevel::kDebug, "trainer {} is connecting to {}", rank,
      printable(join(job.server_endpoints)));
  try {
    links->join(*cancellation);
  } catch (const Error& error) {
    links->abort(error);
    throw;
  }
  return links;
}

}  // namespace flotilla

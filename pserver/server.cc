#include "flotilla/pserver/server.h"

#include <map>

#include "flotilla/pserver/awake_clock.h"
#include "flotilla/pserver/dispatcher.h"
#include "flotilla/pserver/handshake.h"
#include "flotilla/pserver/policy/policies.h"
#include "flotilla/pserver/rpc/transport.h"
#include "flotilla/runtime/log.h"

namespace flotilla {
namespace {

class Server {
 public:
  Server(const Job& job, int index, ParameterStore& store)
      : job_(job),
        index_(index),
        transport_(Transport::listen(job.server_endpoints.at(index), job.timeout_seconds)),
        seats_(job.trainer_count),
        dispatcher_(
            job.trainer_count,
            make_policy(job, [&store](std::span<const Message> step) { store.apply(step); }),
            {.read = [&store](const Message& request) { return store.read(request); },
             .reply = [this](
                          int rank,
                          Message reply) { transport_.send(seats_[rank].link, std::move(reply)); },
             .shrink = [&store](const ShrinkOptions& options) { store.shrink(options); }}) {}

  void run(const Cancellation& cancellation) {
    log(LogLevel::kInfo, "{} is listening", job_.server_name(index_));
    try {
      while (!dispatcher_.all_stopped()) {
        cancellation.check();
        if (std::optional<LinkEvent> event = transport_.poll()) handle(std::move(*event));
        watch_the_time();
      }
    } catch (const Error& error) {
      const bool is_own = error.code() != ErrorCode::kPeerLost;
      abandon(is_own ? fmt::format("{} failed: {}", job_.server_name(index_), error.what())
                     : error.what());
      throw;
    }
    transport_.linger();
    log(LogLevel::kInfo, "every trainer has stopped");
  }

 private:
  static constexpr int kVacant = -1;

  struct Seat {
    int link = kVacant;
    bool has_begun = false;  // Until its first request a trainer may leave, and another may come.
  };

  void handle(LinkEvent event) {
    const auto known = ranks_.find(event.link);
    if (known == ranks_.end()) {
      if (event.message) greet(event.link, *event.message);
      return;
    }
    const int rank = known->second;
    if (event.message && !event.message->envelope.has_failure()) {
      seats_[rank].has_begun = true;
      last_progress_ = clock_.seconds();
      dispatcher_.receive(rank, std::move(*event.message));
      return;
    }
    transport_.close(event.link);
    ranks_.erase(known);
    if (dispatcher_.has_stopped(rank)) return;
    const std::string cause = event.message ? printable(event.message->envelope.failure().reason())
                                            : fmt::format("trainer {} {}", rank, event.loss);
    if (seats_[rank].has_begun) throw Error(ErrorCode::kPeerLost, cause);
    log(LogLevel::kWarning, "trainer {} left before it began: {}", rank, cause);
    seats_[rank] = {};
  }

  void greet(int link, const Message& first) {
    if (first.envelope.has_failure()) {
      transport_.close(link);
      return;
    }
    const int rank = first.envelope.hello().rank();
    std::optional<std::string> refusal = reason_to_refuse(first, job_, index_);
    if (!refusal && seats_[rank].link != kVacant) {
      refusal = fmt::format("another process is already trainer {}", rank);
    }
    if (refusal) {
      log(LogLevel::kWarning, "refused a trainer: {}", *refusal);
      transport_.send(link, failure_message(*refusal, true));
      return;
    }
    seats_[rank].link = link;
    ranks_[link] = rank;
    Message welcome;
    welcome.envelope.mutable_welcome()->set_is_loaded(job_.is_loaded);
    transport_.send(link, std::move(welcome));
    log(LogLevel::kInfo, "trainer {} has joined", rank);
  }

  void watch_the_time() {
    const double now = clock_.seconds();
    std::vector<int> absent;
    for (int rank = 0; rank < job_.trainer_count; ++rank) {
      if (seats_[rank].link == kVacant) absent.push_back(rank);
    }
    if (!absent.empty() && now > job_.timeout_seconds) {
      fail(ErrorCode::kPeerLost, "{} did not join {} within {} s", trainer_names(absent),
           job_.server_name(index_), job_.timeout_seconds);
    }
    if (now < std::max(last_progress_, last_notice_) + kSecondsBetweenNotices) return;
    last_notice_ = now;
    const std::vector<int> awaited = absent.empty() ? dispatcher_.awaited() : absent;
    if (awaited.empty()) return;
    log(LogLevel::kWarning, "waiting for {} {}, for {:.0f} s so far", trainer_names(awaited),
        absent.empty() ? "to catch up" : "to join", now - last_progress_);
  }

  void abandon(const std::string& reason) {
    for (const auto& [link, rank] : ranks_) transport_.send(link, failure_message(reason));
    transport_.linger();
  }

  const Job& job_;
  const int index_;
  Transport transport_;
  std::vector<Seat> seats_;   // By rank.
  std::map<int, int> ranks_;  // By link.
  Dispatcher dispatcher_;
  AwakeClock clock_;
  double last_progress_ = 0;
  double last_notice_ = 0;
};

}  // namespace

void serve(const Job& job, int index, ParameterStore& store, const Cancellation& cancellation) {
  Server(job, index, store).run(cancellation);
}

}  // namespace flotilla

#include "flotilla/pserver/server/server.h"

#include "flotilla/pserver/net/auth/listening_address.h"
#include "flotilla/pserver/policy/policies.h"
#include "flotilla/pserver/server/dispatcher.h"
#include "flotilla/pserver/server/status_service.h"
#include "flotilla/pserver/server/trainer_registry.h"
#include "flotilla/runtime/base/awake_clock.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/base/profiled_span.h"

namespace flotilla {
namespace {

constexpr double kSecondsBetweenFolderChecks = 1;

class Server {
 public:
  Server(const Job& job, int index, ParameterStore& store, const ServerSetting& setting)
      : job_(job),
        index_(index),
        setting_(setting),
        address_(listening_address(job.server_endpoints.at(index), credentials_, wait_limit())),
        transport_(Transport::listen(address_, credentials_, job.timeout_seconds)),
        roster_(job, index, credentials_, transport_),
        losses_(job.trainer_count),
        checkpoints_(setting.checkpoints
                         ? std::make_unique<CheckpointStore>(*setting.checkpoints, setting.holds)
                         : nullptr),
        activity_(job.trainer_count),
        dispatcher_(job.trainer_count, policy_for(store), callbacks_for(store)),
        status_service_({job, index, activity_, roster_, dispatcher_, store}, credentials_,
                        transport_, address_, wait_limit()) {}

  void run() {
    log(LogLevel::kInfo, "{} is listening", job_.server_name(index_));
    try {
      while (!dispatcher_.all_stopped()) {
        setting_.cancellation->check();
        if (std::optional<LinkEvent> event = next_event()) handle(std::move(*event));
        if (const auto loss = roster_.assign_ranks(clock_.seconds())) replace(*loss);
        watch_the_time();
        status_service_.refresh(uptime());
      }
    } catch (const Error& error) {
      const bool is_own = error.code() != ErrorCode::kPeerLost;
      roster_.send_to_all(failure_message(
          is_own ? fmt::format("{} failed: {}", job_.server_name(index_), error.what())
                 : error.what()));
      transport_.linger();
      throw;
    }
    transport_.linger();
    log(LogLevel::kInfo, "every trainer has stopped");
  }

 private:
  WaitLimit wait_limit() const {
    return {job_.timeout_seconds, [this] { setting_.cancellation->check(); }};
  }

  // Unlike `clock_`, it also counts the time spent in a long update or checkpoint.
  double uptime() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

  std::unique_ptr<UpdatePolicy> policy_for(ParameterStore& store) {
    return make_policy(job_, [this, &store](std::span<const Message> step) {
      store.apply(step);
      activity_.note_update();
    });
  }

  std::optional<LinkEvent> next_event() {
    const ProfiledSpan span("(waiting for trainers, and gRPC)");
    return transport_.poll();
  }

  Dispatcher::Callbacks callbacks_for(ParameterStore& store) {
    Dispatcher::Callbacks callbacks{
        [&store](const Message& request) { return store.read(request); },
        [this](int rank, Message answer) {
          if (setting_.cancellation->is_preempted())
            answer.envelope.mutable_news()->set_is_preempted(true);
          const ProfiledSpan span("(sending answers)");
          activity_.note_answer(rank, answer, uptime());
          roster_.send(rank, std::move(answer));
        },
        [&store](const ShrinkOptions& options) { store.shrink(options); }};
    if (!checkpoints_) return callbacks;
    callbacks.checkpoints = {
        [this](int rank, const Message& request) { return restore(rank, request); },
        [this] { return checkpoints_->write(); },
        {[this] { checkpoints_->begin(); },
         [this](auto parts, auto positions) {
           std::string note = checkpoints_->commit(std::move(parts), std::move(positions));
           log(LogLevel::kInfo, "{}", note);
           activity_.note_checkpoint(uptime());
           return note;
         }},
        job_.allows_rejoining};
    return callbacks;
  }

  Message restore(int rank, const Message& request) {
    Message answer;
    if (request.envelope.has_claim()) {
      if (index_ != 0) fail(ErrorCode::kBadData, "only server 0 can claim the checkpoint folder");
      *answer.envelope.mutable_candidates() = checkpoints_->claim(request.envelope.claim());
      return answer;
    }
    proto::Loaded& loaded = *answer.envelope.mutable_loaded();
    loaded.set_damage(checkpoints_->load(request.envelope.load()).value_or(""));
    loaded.set_saved_trainer_count(checkpoints_->saved_trainer_count());
    if (std::optional<SavedPosition> saved = checkpoints_->position_of(rank, job_.trainer_count)) {
      *loaded.mutable_mark()->mutable_position() = std::move(saved->head);
      answer.tensors = std::move(saved->variables);
    }
    return answer;
  }

  void handle(LinkEvent event) {
    const std::optional<int> rank = roster_.rank_of(event.link);
    if (!rank) {
      if (roster_.is_candidate(event.link) || !status_service_.handle_control_event(event, uptime()))
        roster_.handle_candidate_event(event, clock_.seconds());
    } else if (!event.message || event.message->envelope.has_failure()) {
      lose(*rank, event);
    } else {
      const proto::Envelope& request = event.message->envelope;
      if (roster_.note_request(*rank)) expect_same_servers(request.read().lives());
      if (request.has_push() && checkpoints_ && !checkpoints_->is_ready())
        fail(ErrorCode::kBadData, "trainer {} took a step before it resumed", *rank);
      if (request.has_mark() && setting_.checkpoints)
        setting_.cancellation->set_grace(setting_.checkpoints->grace_seconds);
      last_progress_ = clock_.seconds();
      activity_.note_request(*rank, *event.message, uptime());
      dispatcher_.receive(*rank, std::move(*event.message));
    }
  }

  void expect_same_servers(uint64_t lives) {
    if (lives_.value_or(lives) != lives) {
      fail(ErrorCode::kPeerLost,
           "a server was started again and has lost its parameters, so the whole job must restart");
    }
    lives_ = lives;
  }

  void replace(const LinkEvent& loss) {
    const int rank = roster_.rank_of(loss.link).value_or(0);
    roster_.send(rank, failure_message("it fell silent, and another process took its rank", true));
    lose(rank, loss);
  }

  void lose(int rank, const LinkEvent& event) {
    activity_.note_loss(rank, uptime(), event.seconds_silent);
    if (dispatcher_.has_stopped(rank)) {
      roster_.disconnect_stopped(rank);
      return;
    }
    const std::string cause = event.message ? printable(event.message->envelope.failure().reason())
                                            : roster_.name_of(rank) + " " + event.end_reason;
    const bool had_begun = roster_.has_sent_request(rank);
    roster_.disconnect(rank, clock_.seconds() - event.seconds_silent);
    losses_[rank] = cause;
    if (!had_begun) {
      log(LogLevel::kWarning, "trainer {} left before it began: {}", rank, cause);
      return;
    }
    // One that fails on its way back has changed nothing, so another may try.
    const bool has_failed = event.message && !dispatcher_.is_returning(rank);
    if (has_failed || event.seconds_silent > job_.timeout_seconds || !dispatcher_.forget(rank))
      throw Error(ErrorCode::kPeerLost, cause);
    log(LogLevel::kWarning, "{}; the others go on, and it may rejoin within {} s", cause,
        job_.timeout_seconds);
  }

  void watch_the_time() {
    const double now = clock_.seconds();
    if (const std::vector<int> ranks = roster_.overdue_ranks(now); !ranks.empty()) {
      const std::string& loss = losses_[ranks.front()];
      fail(ErrorCode::kPeerLost, "{}{} did not join {} within {} s",
           loss.empty() ? "" : loss + ", and then ", roster_.names_of(ranks),
           job_.server_name(index_), job_.timeout_seconds);
    }
    if (checkpoints_ && now > last_folder_check_ + kSecondsBetweenFolderChecks) {
      checkpoints_->expect_current();
      last_folder_check_ = now;
    }
    if (now < std::max(last_progress_, last_notice_) + kSecondsBetweenNotices) return;
    last_notice_ = now;
    const std::vector<int> absent = roster_.absent_ranks();
    const std::vector<int> awaited = absent.empty() ? dispatcher_.awaited() : absent;
    if (awaited.empty()) return;
    log(LogLevel::kWarning, "waiting for {} {}, for {:.0f} s so far", roster_.names_of(awaited),
        absent.empty() ? "to catch up" : "to join", now - last_progress_);
  }

  const Job& job_;
  const int index_;
  const ServerSetting& setting_;
  const Credentials credentials_ = Credentials::from_environment();
  const std::string address_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  Transport transport_;
  TrainerRegistry roster_;
  std::vector<std::string> losses_;  // How each rank's last holder went.
  std::optional<uint64_t> lives_;
  std::unique_ptr<CheckpointStore> checkpoints_;
  TrafficStats activity_;
  Dispatcher dispatcher_;
  StatusService status_service_;
  AwakeClock clock_;
  double last_progress_ = 0;
  double last_notice_ = 0;
  double last_folder_check_ = 0;
};

}  // namespace

void serve(Job job, int index, ParameterStore& store, const ServerSetting& setting) {
  job.is_loaded = setting.is_loaded;
  job.trainer_endpoints = setting.trainer_endpoints;
  job.set_checkpoints(setting.checkpoints);
  Server(job, index, store, setting).run();
}

}  // namespace flotilla

#include "flotilla/pserver/server.h"

#include "flotilla/pserver/access/roster.h"
#include "flotilla/pserver/awake_clock.h"
#include "flotilla/pserver/dispatcher.h"
#include "flotilla/pserver/policy/policies.h"
#include "flotilla/runtime/log.h"
#include "flotilla/runtime/profiled_span.h"

namespace flotilla {
namespace {

constexpr double kSecondsBetweenFolderChecks = 1;

class Server {
 public:
  Server(const Job& job, int index, ParameterStore& store, const ServerSetting& setting)
      : job_(job),
        index_(index),
        setting_(setting),
        transport_(
            Transport::listen(job.server_endpoints.at(index), credentials_, job.timeout_seconds)),
        roster_(job, index, credentials_, transport_),
        losses_(job.trainer_count),
        checkpoints_(setting.checkpoints
                         ? std::make_unique<CheckpointStore>(*setting.checkpoints, setting.holds)
                         : nullptr),
        dispatcher_(
            job.trainer_count,
            make_policy(job, [&store](std::span<const Message> step) { store.apply(step); }),
            callbacks_for(store)) {}

  void run() {
    log(LogLevel::kInfo, "{} is listening", job_.server_name(index_));
    try {
      while (!dispatcher_.all_stopped()) {
        setting_.cancellation->check();
        if (std::optional<LinkEvent> event = next_event()) handle(std::move(*event));
        if (const auto loss = roster_.settle_claims(clock_.seconds())) replace(*loss);
        watch_the_time();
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
      roster_.greet(event, clock_.seconds());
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
    if (dispatcher_.has_stopped(rank)) {
      roster_.retire(rank);
      return;
    }
    const std::string cause = event.message ? printable(event.message->envelope.failure().reason())
                                            : roster_.name_of(rank) + " " + event.loss;
    const bool had_begun = roster_.has_begun(rank);
    roster_.vacate(rank, clock_.seconds() - event.seconds_silent);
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
    if (const std::vector<int> ranks = roster_.overdue(now); !ranks.empty()) {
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
    const std::vector<int> absent = roster_.vacant();
    const std::vector<int> awaited = absent.empty() ? dispatcher_.awaited() : absent;
    if (awaited.empty()) return;
    log(LogLevel::kWarning, "waiting for {} {}, for {:.0f} s so far", roster_.names_of(awaited),
        absent.empty() ? "to catch up" : "to join", now - last_progress_);
  }

  const Job& job_;
  const int index_;
  const ServerSetting& setting_;
  const Credentials credentials_ = Credentials::from_environment();
  Transport transport_;
  Roster roster_;
  std::vector<std::string> losses_;  // How each rank's last holder went.
  std::optional<uint64_t> lives_;
  std::unique_ptr<CheckpointStore> checkpoints_;
  Dispatcher dispatcher_;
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

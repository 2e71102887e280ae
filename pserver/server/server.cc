#include "flotilla/pserver/server/server.h"

#include "flotilla/pserver/checkpoint/folder_storage.h"
#include "flotilla/pserver/checkpoint/progress_file.h"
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

// One server's event loop. It joins the transport, the registry of trainers and the dispatcher, all
// on the calling thread.
class Server {
 public:
  Server(const Job& job, int index, ParameterStore& store, const ServerOptions& options)
      : job_(job),
        index_(index),
        options_(options),
        transport_(options.port->transport),
        registry_(job, index, options.port->credentials, transport_),
        loss_causes_(job.trainer_count),
        storage_(options.checkpoints
                     ? std::make_unique<FolderStorage>(*options.checkpoints, options.partition)
                     : nullptr),
        traffic_(job.trainer_count),
        dispatcher_(job.trainer_count, policy_for(store), callbacks_for(store), checkpoints()),
        status_service_({job, index, traffic_, registry_, dispatcher_, store},
                        options.port->credentials, transport_, options.port->address,
                        wait_limit()) {}

  void run() {
    log(LogLevel::kInfo, "{} is listening", job_.server_name(index_));
    try {
      while (!dispatcher_.all_stopped()) {
        options_.cancellation->check();
        std::optional<LinkEvent> event = next_event();
        dispatcher_.poll();
        if (event) handle(std::move(*event));
        if (const auto loss = registry_.assign_ranks(clock_.seconds()))
          replace_silent_trainer(*loss);
        check_deadlines();
        status_service_.refresh(uptime());
      }
    } catch (const Error& error) {
      const bool is_own = error.code() != ErrorCode::kPeerLost;
      registry_.send_to_all(failure_message(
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
    return {job_.timeout_seconds, [this] { options_.cancellation->check(); }};
  }

  // Unlike `clock_`, it also counts the time spent in a long update or checkpoint.
  double uptime() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

  std::unique_ptr<UpdatePolicy> policy_for(ParameterStore& store) {
    return make_policy(job_, [this, &store](std::span<const Message> step) {
      store.apply(step);
      traffic_.note_update();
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
          if (options_.cancellation->is_preempted())
            answer.envelope.mutable_checkpoint_status()->set_is_preempted(true);
          const ProfiledSpan span("(sending answers)");
          traffic_.note_answer(rank, answer, uptime());
          registry_.send(rank, std::move(answer));
        },
        [&store](const TableSweep& sweep) { store.sweep(sweep); }};
    callbacks.on_commit = [this](const std::string& note) {
      log(LogLevel::kInfo, "{}", note);
      traffic_.note_checkpoint(uptime());
      announce_checkpoint();
    };
    callbacks.assign = [this, &store](const Message& request) {
      const std::string& folder = request.envelope.assign().folder();
      if (folder.empty()) {
        store.assign(request);
      } else if (options_.load) {
        options_.load(folder);
      } else {
        fail(ErrorCode::kFailedPrecondition,
             "only a Fleet's server can load saved values while it runs");
      }
    };
    callbacks.clip = [&store](const proto::Clip& request) { store.clip(request); };
    callbacks.save_tables = [this](const proto::SaveTables& request) { return save(request); };
    return callbacks;
  }

  proto::TablesSaved save(const proto::SaveTables& request) const {
    proto::TablesSaved result;
    try {
      storage_->save_tables(request);
    } catch (const Error& error) {
      result.set_error(error.what());
      result.set_is_bad_data(error.code() == ErrorCode::kBadData);
    }
    return result;
  }

  std::optional<Dispatcher::Checkpoints> checkpoints() const {
    if (!storage_) return std::nullopt;
    return Dispatcher::Checkpoints{storage_.get(), job_.allows_rejoining};
  }

  void handle(LinkEvent event) {
    const std::optional<int> rank = registry_.rank_of(event.link);
    if (!rank) {
      if (registry_.is_candidate(event.link) || !handle_other_caller(event))
        registry_.handle_candidate_event(event, clock_.seconds());
    } else if (!event.message || event.message->envelope.has_failure()) {
      handle_loss(*rank, event);
    } else {
      const proto::Envelope& request = event.message->envelope;
      if (registry_.note_request(*rank))
        expect_same_servers(request.read().server_instances_hash());
      // From the first report on there is work to save, so pre-emption must allow time for that.
      if (request.has_position_report() && options_.checkpoints)
        options_.cancellation->set_grace(options_.checkpoints->grace_seconds);
      last_progress_ = clock_.seconds();
      traffic_.note_request(*rank, *event.message, uptime());
      dispatcher_.receive(*rank, std::move(*event.message));
    }
  }

  // Returns false if the event may come from a trainer that wants to join.
  bool handle_other_caller(const LinkEvent& event) {
    return options_.port->bootstrap.handle(event) ||
           status_service_.handle_control_event(event, uptime());
  }

  void expect_same_servers(uint64_t instances_hash) {
    if (server_instances_hash_.value_or(instances_hash) != instances_hash) {
      fail(ErrorCode::kPeerLost,
           "a server was started again and has lost its parameters, so the whole job must restart");
    }
    server_instances_hash_ = instances_hash;
  }

  void replace_silent_trainer(const LinkEvent& loss) {
    const int rank = registry_.rank_of(loss.link).value_or(0);
    registry_.send(rank,
                   failure_message("it fell silent, and another process took its rank", true));
    handle_loss(rank, loss);
  }

  void handle_loss(int rank, const LinkEvent& event) {
    traffic_.note_loss(rank, uptime(), event.seconds_silent);
    if (dispatcher_.has_stopped(rank)) {
      registry_.disconnect_stopped(rank);
      return;
    }
    const std::string cause = event.message ? printable(event.message->envelope.failure().reason())
                                            : registry_.name_of(rank) + " " + event.end_reason;
    const bool had_begun = registry_.has_sent_request(rank);
    registry_.disconnect(rank, clock_.seconds() - event.seconds_silent);
    loss_causes_[rank] = cause;
    if (!had_begun) {
      log(LogLevel::kWarning, "trainer {} left before it began: {}", rank, cause);
      return;
    }
    // A process that fails before it has resumed has changed nothing, so another may try.
    const bool has_failed = event.message && !dispatcher_.is_lost(rank);
    if (has_failed || event.seconds_silent > job_.timeout_seconds || !dispatcher_.note_loss(rank))
      throw Error(ErrorCode::kPeerLost, cause);
    log(LogLevel::kWarning, "{}; the others go on, and it may rejoin within {} s", cause,
        job_.timeout_seconds);
  }

  void check_deadlines() {
    const double now = clock_.seconds();
    if (const std::vector<int> ranks = registry_.overdue_ranks(now); !ranks.empty()) {
      const std::string& loss = loss_causes_[ranks.front()];
      fail(ErrorCode::kPeerLost, "{}{} did not join {} within {} s",
           loss.empty() ? "" : loss + ", and then ", registry_.names_of(ranks),
           job_.server_name(index_), job_.timeout_seconds);
    }
    if (storage_ && now > last_folder_check_ + kSecondsBetweenFolderChecks) {
      storage_->expect_lease_is_current();
      last_folder_check_ = now;
    }
    if (now < std::max(last_progress_, last_notice_) + kSecondsBetweenNotices) return;
    last_notice_ = now;
    const std::vector<int> absent = registry_.absent_ranks();
    const std::vector<int> awaited = absent.empty() ? dispatcher_.awaited() : absent;
    if (awaited.empty()) return;
    log(LogLevel::kWarning, "waiting for {} {}, for {:.0f} s so far", registry_.names_of(awaited),
        absent.empty() ? "to catch up" : "to join", now - last_progress_);
  }

  const Job& job_;
  const int index_;
  const ServerOptions& options_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  Transport& transport_;
  TrainerRegistry registry_;
  std::vector<std::string> loss_causes_;           // For each rank, how its last process was lost.
  std::optional<uint64_t> server_instances_hash_;  // The first trainer's. All must agree.
  std::unique_ptr<FolderStorage> storage_;
  TrafficStats traffic_;
  Dispatcher dispatcher_;
  StatusService status_service_;
  AwakeClock clock_;
  double last_progress_ = 0;
  double last_notice_ = 0;
  double last_folder_check_ = 0;
};

}  // namespace

ServerPort::ServerPort(const Job& job, int index, const Cancellation& cancellation)
    : address(listening_address(job.server_endpoints.at(index), credentials,
                                {job.timeout_seconds, [&] { cancellation.check(); }})),
      transport(Transport::listen(address, credentials, job.timeout_seconds)) {}

void serve(Job job, int index, ParameterStore& store, ServerOptions options) {
  if (!options.port) options.port = std::make_shared<ServerPort>(job, index, *options.cancellation);
  job.is_loaded = options.is_loaded;
  job.trainer_endpoints = options.trainer_endpoints;
  job.set_checkpoints(options.checkpoints);
  Server(job, index, store, options).run();
}

}  // namespace flotilla

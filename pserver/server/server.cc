#include "flotilla/pserver/server/server.h"

#include "flotilla/pserver/net/auth/listening_address.h"
#include "flotilla/pserver/partition/partition_server.h"
#include "flotilla/pserver/server/status_service.h"
#include "flotilla/pserver/server/trainer_registry.h"
#include "flotilla/runtime/base/awake_clock.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/base/profiled_span.h"

namespace flotilla {
namespace {

// One server's event loop, in a job that needs every process to its end. It joins the transport,
// the registry of trainers and the partition, all on the calling thread.
class Server {
 public:
  Server(const Job& job, int index, std::unique_ptr<PartitionValues> values,
         const ServerOptions& options)
      : job_(job),
        index_(index),
        options_(options),
        transport_(options.port->transport),
        registry_(job, index, options.port->credentials, transport_),
        loss_causes_(job.trainer_count),
        partition_(job, std::move(values), {std::bind_front(&Server::answer, this)}),
        status_service_(job, index, std::bind_front(&Server::status, this), options) {}

  void run() {
    log(LogLevel::kInfo, "{} is listening", job_.server_name(index_));
    try {
      while (!dispatcher_.all_stopped()) {
        options_.cancellation->check();
        std::optional<LinkEvent> event = next_event();
        partition_.poll();
        if (event) handle(std::move(*event));
        if (const auto loss = registry_.assign_ranks(clock_.seconds()))
          replace_silent_trainer(*loss);
        check_deadlines();
        status_service_.refresh(clock_.seconds());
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
  std::optional<LinkEvent> next_event() {
    const ProfiledSpan span("(waiting for trainers, and gRPC)");
    return transport_.poll();
  }

  void answer(int rank, Message answer) const {
    if (options_.cancellation->is_preempted())
      answer.envelope.mutable_checkpoint_status()->set_is_preempted(true);
    registry_.send(rank, std::move(answer));
  }

  proto::ServerStatus status() const {
    proto::ServerStatus status = partition_.status();
    if (index_ != 0 || !job_.keeps_checkpoints) status.clear_checkpoint_age_seconds();
    for (int rank = 0; rank < job_.trainer_count; ++rank) {
      proto::TrainerStatus& trainer = *status.mutable_trainers(rank);
      trainer.set_address(registry_.address_of(rank));
      const std::optional<double> silence = registry_.seconds_silent(rank);
      if (silence) trainer.set_seconds_since_heard(*silence);
      if (!silence && !dispatcher_.has_stopped(rank)) trainer.set_state(trainer.ABSENT);
    }
    return status;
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
      if (request.has_position_report() && options_.files.checkpoints)
        options_.cancellation->set_grace(options_.files.checkpoints->grace_seconds);
      last_progress_ = clock_.seconds();
      partition_.receive(*rank, std::move(*event.message));
    }
  }

  // Returns false if the event may come from a trainer that wants to join.
  bool handle_other_caller(const LinkEvent& event) {
    return options_.port->bootstrap.handle(event) || status_service_.handle_control_event(event);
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
    partition_.note_loss(rank, event.seconds_silent);
    if (dispatcher_.has_stopped(rank)) {
      registry_.disconnect_stopped(rank);
      return;
    }
    const std::string cause = event.message ? printable(event.message->envelope.failure().reason())
                                            : registry_.name_of(rank) + " " + event.end_reason;
    if (registry_.has_sent_request(rank)) throw Error(ErrorCode::kPeerLost, cause);
    registry_.disconnect(rank);
    loss_causes_[rank] = cause;
    log(LogLevel::kWarning, "trainer {} left before it began: {}", rank, cause);
  }

  void check_deadlines() {
    const double now = clock_.seconds();
    const std::vector<int> absent = registry_.absent_ranks();
    if (now > job_.timeout_seconds && !absent.empty()) {
      const std::string& loss = loss_causes_[absent.front()];
      fail(ErrorCode::kPeerLost, "{}{} did not join {} within {} s",
           loss.empty() ? "" : loss + ", and then ", registry_.names_of(absent),
           job_.server_name(index_), job_.timeout_seconds);
    }
    if (now < std::max(last_progress_, last_notice_) + kSecondsBetweenNotices) return;
    last_notice_ = now;
    const std::vector<int> awaited = absent.empty() ? dispatcher_.awaited() : absent;
    if (awaited.empty()) return;
    log(LogLevel::kWarning, "waiting for {} {}, for {:.0f} s so far", registry_.names_of(awaited),
        absent.empty() ? "to catch up" : "to join", now - last_progress_);
  }

  const Job& job_;
  const int index_;
  const ServerOptions& options_;
  Transport& transport_;
  TrainerRegistry registry_;
  std::vector<std::string> loss_causes_;           // For each rank, how its last process was lost.
  std::optional<uint64_t> server_instances_hash_;  // The first trainer's. All must agree.
  PartitionServer partition_;
  Dispatcher& dispatcher_ = partition_.dispatcher();
  StatusService status_service_;
  AwakeClock clock_;
  double last_progress_ = 0;
  double last_notice_ = 0;
};

}  // namespace

ServerPort::ServerPort(const Job& job, int index, const Cancellation& cancellation)
    : address(listening_address(job.server_endpoints.at(index), credentials,
                                {job.timeout_seconds, [&] { cancellation.check(); }})),
      transport(Transport::listen(address, credentials, job.timeout_seconds)) {}

void ServerOptions::complete(Job& job) const {
  job.is_loaded = is_loaded;
  job.trainer_endpoints = trainer_endpoints;
  job.set_checkpoints(files.checkpoints);
}

void serve(Job job, int index, std::unique_ptr<ParameterStore> store, ServerOptions options) {
  if (!options.port) options.port = std::make_shared<ServerPort>(job, index, *options.cancellation);
  options.complete(job);
  Server(job, index, make_partition_values(std::move(store), options.files), options).run();
}

}  // namespace flotilla

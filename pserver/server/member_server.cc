#include "flotilla/pserver/server/member_server.h"

#include "flotilla/pserver/membership/departure.h"
#include "flotilla/pserver/membership/member_file.h"
#include "flotilla/pserver/membership/peer_links.h"
#include "flotilla/pserver/replication/server_node.h"
#include "flotilla/pserver/server/slice_registry.h"
#include "flotilla/pserver/server/status_service.h"
#include "flotilla/runtime/base/awake_clock.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/base/profiled_span.h"

namespace flotilla {
namespace {

// The event loop that joins a ServerNode to the network, on the calling thread.
class MemberServer {
 public:
  MemberServer(const Job& job, int index, MakePartitionValues make_values,
               const ServerOptions& options)
      : job_(job),
        index_(index),
        options_(options),
        transport_(options.port->transport),
        gate_(options.port->credentials, transport_, proto::ChallengeRequest::MEMBER),
        slices_(job.trainer_count, transport_),
        node_(job, new_member(job, /*is_server=*/true, index),
              {[this](MemberId peer, Message message) { peers_.send(peer, std::move(message)); },
               std::bind_front(&SliceRegistry::send, &slices_), std::move(make_values)}),
        peers_(job, options.port->credentials, transport_, node_.membership(),
               {std::bind_front(&ServerNode::note_new_link, &node_),
                [this](MemberId sender, Message message) {
                  if (is_serving_) node_.receive_from_chain(sender, std::move(message));
                }}),
        status_service_(job, index, std::bind_front(&MemberServer::status, this), options) {}

  void run() {
    log(LogLevel::kInfo, "{} is listening", job_.server_name(index_));
    const auto poll_members = [this] {
      is_serving_ = false;
      poll();
    };
    try {
      while (!is_job_done(node_.view())) {
        departure_.follow(node_.membership(), clock_.seconds());
        poll();
        announce_joining();
      }
    } catch (const Error& error) {
      if (peers_.announce_failure(error, poll_members)) throw expelled_error(error);
      announce(MemberState::kUnknown);
      throw;
    }
    announce(MemberState::kJobDone);
    peers_.leave(poll_members);
    log(LogLevel::kInfo, "every trainer has stopped");
  }

 private:
  void poll() {
    if (std::optional<LinkEvent> event = next_event()) handle(*event);
    const double now = clock_.seconds();
    peers_.tick(now);
    if (!is_serving_) return node_.membership().tick(now);
    node_.tick(now);
    status_service_.refresh(now);
  }

  std::optional<LinkEvent> next_event() {
    const ProfiledSpan span("(waiting for trainers, and gRPC)");
    return transport_.poll();
  }

  void announce_joining() {
    if (node_.membership().member_since() != 0 && !std::exchange(has_joined_, true))
      announce(job_.replicas > 1 ? MemberState::kReplaceable : MemberState::kNeeded);
  }

  void handle(LinkEvent& event) {
    if (const std::optional<SliceRegistry::Owner> owner = slices_.owner_of(event.link)) {
      if (!event.message) return slices_.remove(event.link);
      if (is_serving_) node_.receive_request(owner->slice, owner->term, *std::move(event.message));
      return;
    }
    if (peers_.handle(event) || options_.port->bootstrap.handle(event) ||
        status_service_.handle_control_event(event))
      return;
    if (gate_.is_from_control_client(event)) {
      if (gate_.lets_through(event) && event.message)
        admit(event.link, event.message->envelope.introduction());
    } else if (event.message && event.message->envelope.has_challenge_request()) {
      transport_.send(event.link,
                      failure_message("the server's job has slices, replicas or `rejoin`, and the "
                                      "trainer's has none; they need the same settings",
                                      /*refused=*/true));
    } else {
      transport_.close(event.link);
    }
  }

  void admit(int link, const proto::Introduction& caller) {
    if (const auto reason = reason_to_refuse_member(job_, index_, caller))
      return gate_.refuse(link, *reason);
    gate_.forget(link);
    transport_.trust(link);
    Message answer;
    *answer.envelope.mutable_introduction()->mutable_member() = node_.membership().self();
    answer.envelope.mutable_introduction()->set_is_loaded(job_.is_loaded);
    transport_.send(link, std::move(answer));
    if (caller.has_slice()) {
      slices_.add(link, {caller.slice().number(), caller.slice().term()});
    } else {
      peers_.accept(link, caller.member());
    }
  }

  // The traffic is that of one partition. The tables have the rows of those that it is the primary
  // of.
  proto::ServerStatus status() const {
    proto::ServerStatus status;
    std::map<std::string, int64_t> rows;
    std::optional<int> shown;
    for (const auto& [partition, replica] : node_.replicas()) {
      if (replica.server() == nullptr) continue;
      if (!shown || (replica.is_primary() && !node_.replicas().at(*shown).is_primary()))
        shown = partition;
      for (const auto& [name, count] : replica.server()->values().table_sizes())
        rows[name] += replica.is_primary() ? count : 0;
    }
    const proto::View& view = node_.view();
    if (shown) status = node_.replicas().at(*shown).server()->status();
    if (shown != 0 || primary_of(view, 0) != index_ || !job_.keeps_checkpoints)
      status.clear_checkpoint_age_seconds();
    for (proto::ServerStatus::Table& table : *status.mutable_tables())
      table.set_rows(rows[table.name()]);
    for (int slice = 0; slice < status.trainers_size(); ++slice) {
      proto::TrainerStatus& trainer = *status.mutable_trainers(slice);
      const proto::Member* owner = find_member(view, view.slices(slice).owner());
      if (owner != nullptr) trainer.set_address(owner->address());
      if (owner == nullptr && !view.slices(slice).is_finished()) trainer.set_state(trainer.ABSENT);
      if (const auto silence = slices_.seconds_silent(slice))
        trainer.set_seconds_since_heard(*silence);
    }
    if (view.number() != 0) *status.mutable_view() = view;
    return status;
  }

  const Job& job_;
  const int index_;
  const ServerOptions& options_;
  Transport& transport_;
  ControlClientGate gate_;
  SliceRegistry slices_;
  ServerNode node_;
  PeerLinks peers_;
  StatusService status_service_;
  Departure departure_{job_, options_.files.checkpoints, *options_.cancellation};
  AwakeClock clock_;
  bool has_joined_ = false;
  bool is_serving_ = true;  // Once the job has ended or failed, only the members are heard.
};

}  // namespace

void serve_as_member(Job job, int index, MakePartitionValues make_values,
                     const ServerOptions& options) {
  options.complete(job);
  MemberServer(job, index, std::move(make_values), options).run();
}

}  // namespace flotilla

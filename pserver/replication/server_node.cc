#include "flotilla/pserver/replication/server_node.h"

#include "flotilla/pserver/protocol/payload.h"

namespace flotilla {

ServerNode::ServerNode(const Job& job, const proto::Member& self, Replica::Callbacks callbacks)
    : job_(job),
      callbacks_(std::move(callbacks)),
      membership_(job, self, callbacks_.send_to_member) {}

void ServerNode::note_new_link(MemberId peer) {
  for (auto& [partition, replica] : replicas_) replica.note_new_link(peer);
}

void ServerNode::receive_from_chain(MemberId sender, Message message) {
  follow_view();
  const auto found = replicas_.find(message.envelope.chain().partition());
  if (found != replicas_.end()) found->second.receive_from_chain(sender, std::move(message));
}

void ServerNode::receive_request(int slice, int64_t term, Message request) {
  follow_view();
  if (request.envelope.has_preceding_report()) {
    Message report = inner_message(request.envelope.preceding_report(), request.tensors);
    if (!report.envelope.has_position_report() || report.envelope.has_preceding_report())
      fail(ErrorCode::kBadData, "slice {} sent a position that is none", slice);
    request.tensors.resize(request.envelope.preceding_report().first_tensor());
    request.envelope.clear_preceding_report();
    receive_request(slice, term, std::move(report));
  }
  const proto::Route& route = request.envelope.route();
  if (route.view() > view().number())
    return early_requests_.push_back({slice, term, std::move(request)});
  const auto found = replicas_.find(route.partition());
  if (found == replicas_.end() || !found->second.is_primary() || route.run() != view().run() ||
      route.primary_since() != view().partitions(route.partition()).primary_since() ||
      term != view().slices(slice).term())
    return;
  found->second.receive_request(slice, std::move(request));
}

void ServerNode::tick(double now) {
  follow_view();
  for (auto& [partition, replica] : replicas_) replica.poll();
  report_finished_copies();
  membership_.tick(now);
  if (followed_view_ != view().number()) tick(now);
}

void ServerNode::follow_view() {
  if (std::exchange(followed_view_, view().number()) == view().number()) return;
  for (int partition = 0; partition < view().partitions_size(); ++partition)
    follow_partition(partition);
  for (EarlyRequest& early : std::exchange(early_requests_, {}))
    receive_request(early.slice, early.term, std::move(early.request));
}

// A replica that has lost its place is dropped whole, even if the view gives this server a new one.
void ServerNode::follow_partition(int partition) {
  const auto& chain = view().partitions(partition).chain();
  const auto own =
      membership_.member_since() == 0
          ? chain.end()
          : std::ranges::find(chain, membership_.self().index(), &proto::View::Replica::server);
  const auto held = replicas_.find(partition);
  if (held != replicas_.end() && (own == chain.end() || own->joined() != held->second.joined()))
    replicas_.erase(held);
  if (own == chain.end()) return;
  replicas_.try_emplace(partition, job_, partition, own->joined(), callbacks_)
      .first->second.follow(view(), static_cast<int>(own - chain.begin()));
}

void ServerNode::report_finished_copies() {
  membership_.status().clear_copies();
  for (const auto& [partition, replica] : replicas_) {
    const std::optional<int64_t> joined = replica.finished_copy();
    if (!joined) continue;
    proto::MemberStatus::FinishedCopy& copy = *membership_.status().add_copies();
    copy.set_partition(partition);
    copy.set_joined(*joined);
  }
}

}  // namespace flotilla

// Decides who leaves a view, and who joins it.
#include <google/protobuf/util/message_differencer.h>

#include "flotilla/pserver/membership/planning.h"

namespace flotilla {
namespace {

// Servers notice a loss at slightly different times, so it takes this long to be sure that they
// disagree, and that only one link is cut.
constexpr double kCutSeconds = 1;

// A scheduler that stops a whole job signals its processes at slightly different times.
constexpr double kLeavingSeconds = 0.5;

using Members = std::vector<proto::Member>;

Members members_of(const proto::View& view, bool are_servers) {
  Members members;
  for (const proto::Member& member : view.members()) {
    if (member.is_server() == are_servers) members.push_back(member);
  }
  return members;
}

// Returns the servers of the draft that the leader hears, whose reports are therefore current.
std::vector<const Peer*> witnesses(const ViewDraft& draft) {
  std::vector<const Peer*> servers;
  for (const proto::Member& server : members_of(draft.next, /*are_servers=*/true)) {
    if (const Peer& peer = draft.peer(server.id()); peer.is_heard) servers.push_back(&peer);
  }
  return servers;
}

bool has_finished_its_slice(const proto::View& view, const proto::Member& trainer) {
  return trainer.is_pinned() && view.slices(trainer.index()).is_finished();
}

void drop(ViewDraft& draft, const proto::Member& member) {
  if (member.is_server()) {
    remove_replicas(draft, member.index());
  } else {
    revoke_slices(draft, member.id());
  }
  auto& members = *draft.next.mutable_members();
  members.erase(std::ranges::find(members, member.id(), &proto::Member::id));
}

void drop_as_lost(ViewDraft& draft, const proto::Member& member, const std::string& cause) {
  proto::View& next = draft.next;
  if (member.is_server()) {
    next.set_servers_lost(next.servers_lost() + 1);
  } else {
    next.set_trainers_lost(next.trainers_lost() + 1);
  }
  draft.note(fmt::format("{} {}, and the job goes on without it", member_name(member), cause),
             /*is_loss=*/true);
  drop(draft, member);
}

// A pinned trainer cannot begin its slice again. So one that may be only frozen keeps its place
// until another process asks for that.
bool can_do_without(const ViewDraft& draft, const proto::Member& member) {
  if (member.is_server()) return has_other_copies(draft.next, member.index());
  if (!member.is_pinned()) return true;
  const auto is_successor = [&](const Peers::value_type& entry) {
    const proto::Member& other = entry.second.member;
    return entry.second.is_heard && other.id() != member.id() && other.is_pinned() &&
           other.index() == member.index();
  };
  return draft.job.allows_rejoining &&
         (draft.peer(member.id()).has_hung_up || std::ranges::any_of(draft.peers, is_successor));
}

void remove_lost_members(ViewDraft& draft) {
  const Members all(draft.next.members().begin(), draft.next.members().end());
  for (const proto::Member& member : all) {
    const Peer& peer = draft.peer(member.id());
    const auto hears_it = [&](const Peer* server) { return server->hears(member.id()); };
    if (peer.is_heard || std::ranges::any_of(witnesses(draft), hears_it)) continue;
    if (has_finished_its_slice(draft.next, member)) {
      drop(draft, member);
    } else if (can_do_without(draft, member)) {
      drop_as_lost(draft, member, peer.loss);
    }
  }
}

// Removes one end of a link that stays cut: the server if it has lost most of the trainers, and
// otherwise the member that it cannot hear.
void remove_an_end_of_a_cut(ViewDraft& draft) {
  const auto trainer_count = members_of(draft.next, /*are_servers=*/false).size();
  for (const Peer* witness : witnesses(draft)) {
    Members unheard;
    for (const proto::Member& member : draft.next.members()) {
      if (!witness->hears(member.id())) unheard.push_back(member);
    }
    const proto::Member server = *find_member(draft.next, witness->member.id());
    if (unheard.empty() ||
        draft.conditions.seconds_held(Condition::kCut, server.id()) < kCutSeconds)
      continue;
    const size_t unheard_trainers = std::ranges::count(unheard, false, &proto::Member::is_server);
    const auto is_heard_elsewhere = [&](const proto::Member& member) {
      return std::ranges::any_of(witnesses(draft),
                                 [&](const Peer* other) { return other->hears(member.id()); });
    };
    if (!std::ranges::all_of(unheard, is_heard_elsewhere)) continue;
    const auto other = std::ranges::find_if(
        unheard, [&](const proto::Member& member) { return can_do_without(draft, member); });
    if ((2 * unheard_trainers > trainer_count || other == unheard.end()) &&
        can_do_without(draft, server))
      return drop_as_lost(draft, server, "cannot reach " + member_name(unheard.front()));
    if (other != unheard.end())
      return drop_as_lost(draft, *other, "cannot reach " + member_name(server));
  }
}

// Either all who must leave do, or the job is pre-empted.
void remove_leaving_members(ViewDraft& draft) {
  Members leaving;
  for (const proto::Member& member : draft.next.members()) {
    if (draft.peer(member.id()).status.is_leaving()) leaving.push_back(member);
  }
  if (leaving.empty() || draft.next.is_preempted()) return;
  const bool may_more_follow = draft.conditions.seconds_held(Condition::kLeaving) < kLeavingSeconds;
  const proto::View before = draft.next;
  bool can_go_on = true;
  for (const proto::Member& member : leaving) {
    can_go_on = can_go_on && can_do_without(draft, member);
    if (!can_go_on) break;
    draft.note(member_name(member) + " was told to stop, and has left");
    drop(draft, member);
  }
  can_go_on = can_go_on && !members_of(draft.next, /*are_servers=*/false).empty();
  if (can_go_on && !may_more_follow) return;
  draft.next = before;
  draft.next.set_is_preempted(!can_go_on);
}

// Trainers have no links to each other. A new server needs one to every member.
bool can_join(const ViewDraft& draft, const Peer& peer) {
  const proto::Member& candidate = peer.member;
  const bool is_of_this_run = peer.status.view() == 0 || peer.status.run() == draft.next.run();
  if (!peer.is_heard || !is_of_this_run || peer.status.is_leaving() ||
      has_finished_its_slice(draft.next, candidate))
    return false;
  return std::ranges::all_of(draft.next.members(), [&](const proto::Member& member) {
    const bool has_same_place = member.is_server() == candidate.is_server() &&
                                member.index() == candidate.index() &&
                                (member.is_server() || member.is_pinned());
    return !has_same_place && member.id() != candidate.id() &&
           (!member.is_server() || draft.peer(member.id()).hears(candidate.id())) &&
           (!candidate.is_server() || peer.hears(member.id()));
  });
}

}  // namespace

void remove_members(ViewDraft& draft) {
  remove_lost_members(draft);
  remove_an_end_of_a_cut(draft);
  remove_leaving_members(draft);
}

void admit_members(ViewDraft& draft) {
  for (const auto& [id, peer] : draft.peers) {
    if (!can_join(draft, peer)) continue;
    proto::Member& member = *draft.next.add_members() = peer.member;
    member.set_since(draft.next.number());
    draft.note(member_name(member) + " has joined");
  }
}

std::optional<proto::View> first_view(const Job& job, const Peers& peers, MemberId self) {
  proto::View view;
  view.set_run(self);
  view.set_number(1);
  for (int index = 0; index < job.server_count(); ++index) {
    const auto server = std::ranges::find_if(peers, [&](const Peers::value_type& entry) {
      const Peer& peer = entry.second;
      return peer.is_heard && peer.member.is_server() && peer.member.index() == index &&
             peer.status.view() == 0 && peer.hears(self);
    });
    if (server == peers.end()) return std::nullopt;
    (*view.add_members() = server->second.member).set_since(1);
    proto::View::Replica& replica = *view.add_partitions()->add_chain();
    replica.set_server(index);
    replica.set_joined(1);
  }
  const auto hears_all = [&](const proto::Member& server) {
    return std::ranges::all_of(view.members(), [&](const proto::Member& other) {
      return peers.at(server.id()).hears(other.id());
    });
  };
  if (!std::ranges::all_of(view.members(), hears_all)) return std::nullopt;
  for (int slice = 0; slice < job.trainer_count; ++slice) view.add_slices();
  return view;
}

std::optional<proto::View> plan_next_view(const Job& job, const proto::View& view,
                                          const Peers& peers, LastingConditions& conditions) {
  ViewDraft draft{job, peers, conditions, view};
  draft.next.set_number(view.number() + 1);
  note_finished_copies(draft);
  note_ended_slices(draft);
  remove_members(draft);
  // A member that has just been removed is not taken back in the same view.
  if (draft.next.members_size() == view.members_size()) admit_members(draft);
  begin_copies(draft);
  assign_slices(draft);

  draft.next.set_number(view.number());
  if (google::protobuf::util::MessageDifferencer::Equals(draft.next, view)) return std::nullopt;
  draft.next.set_number(view.number() + 1);
  return std::move(draft.next);
}

}  // namespace flotilla

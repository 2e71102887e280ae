#include "flotilla/pserver/membership/membership.h"

#include "flotilla/pserver/membership/planning.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla {
namespace {

constexpr double kSecondsBetweenReviews = 0.1;
constexpr double kSecondsBetweenBallots = 0.3;

// A live process that has closed a link makes a new one within this time.
constexpr double kRedialSeconds = 1.5;

Message message_of(const proto::Vote& vote) {
  Message message;
  *message.envelope.mutable_vote() = vote;
  return message;
}

}  // namespace

Membership::Membership(const Job& job, const proto::Member& self, Send send)
    : job_(job), id_(self.id()), send_(std::move(send)) {
  peers_.emplace(id_, Peer{.member = self, .is_heard = true});
}

int64_t Membership::member_since() const {
  const proto::Member* member = find_member(view_, id_);
  return member == nullptr ? 0 : member->since();
}

void Membership::note_new_link(const proto::Member& peer) {
  peers_.insert_or_assign(peer.id(), Peer{.member = peer, .is_heard = true});
  send_view(peers_.at(peer.id()));
  sent_status_.reset();
  has_news_ = true;
}

void Membership::note_heard_again(MemberId id) {
  if (const auto found = peers_.find(id); found != peers_.end()) found->second.is_heard = true;
  has_news_ = true;
}

void Membership::note_unheard(MemberId id, const std::string& loss, bool has_hung_up) {
  const auto found = peers_.find(id);
  if (found == peers_.end()) return;
  Peer& peer = found->second;
  if (std::exchange(peer.is_heard, false) || has_hung_up) peer.unheard_since = now_;
  peer.loss = loss;
  peer.has_hung_up = has_hung_up;
  if (find_member(view_, id) == nullptr) peers_.erase(found);
  has_news_ = true;
}

bool Membership::waits_for(MemberId id) const {
  return member_since() != 0 && find_member(view_, id) != nullptr;
}

bool Membership::receive(MemberId sender, const proto::Envelope& message) {
  if (message.has_chain()) return false;
  const auto found = peers_.find(sender);
  if (found == peers_.end()) return true;
  const bool is_from_server = found->second.member.is_server();
  has_news_ = true;
  if (message.has_member_status()) {
    found->second.status = message.member_status();
  } else if (message.has_vote()) {
    handle_vote(sender, message.vote());
  } else if (message.has_view()) {
    // A trainer may be left over from an earlier run, so only a server can give the first view.
    if (view_.number() == 0 ? is_from_server : message.view().run() == view_.run())
      adopt(message.view());
  } else if (message.has_failure()) {
    const proto::Member* member = find_member(view_, sender);
    const bool counts = view_.number() == 0
                            ? is_from_server
                            : member != nullptr && member->since() <= message.failure().view();
    if (counts) throw Error(ErrorCode::kPeerLost, printable(message.failure().reason()));
  } else {
    fail(ErrorCode::kBadData, "{} spoke out of turn", member_name(found->second.member));
  }
  return true;
}

void Membership::tick(double now) {
  now_ = now;
  const bool is_review_due = now >= next_review_;
  if (is_review_due) next_review_ = now + kSecondsBetweenReviews;
  if (std::exchange(has_news_, false) || is_review_due) {
    status().clear_heard();
    for (const auto& [id, peer] : peers_) {
      if (peer.is_heard && self().is_server()) status().add_heard(id);
    }
    propose_if_due();
  }
  send_status();
  if (is_review_due && !is_job_done(view_)) check_deadlines();
}

bool Membership::is_view_known_to_servers() const {
  return std::ranges::none_of(peers_, [&](const Peers::value_type& entry) {
    const Peer& peer = entry.second;
    return peer.is_heard && peer.member.is_server() && peer.status.view() < view_.number();
  });
}

void Membership::adopt(const proto::View& view) {
  if (view.number() <= view_.number()) return;
  check_view(view, job_);
  for (const proto::View::Event& event : view.events()) {
    if (view_.number() != 0 && event.view() > view_.number())
      log(event.is_loss() ? LogLevel::kWarning : LogLevel::kInfo, "{}", printable(event.text()));
  }
  view_ = view;
  agreement_ = {};
  next_ballot_ = 0;
  has_news_ = true;
  status().set_run(view_.run());
  status().set_view(view_.number());
  std::erase_if(peers_, [&](const Peers::value_type& entry) {
    return !entry.second.is_heard && find_member(view_, entry.first) == nullptr;
  });
  for (const proto::Member& member : view_.members()) {
    if (!member.is_server() && !self().is_server()) continue;
    peers_.try_emplace(member.id(),
                       Peer{.member = member, .unheard_since = now_, .loss = "cannot be reached"});
  }
  if (!self().is_server()) return;
  for (auto& [id, peer] : peers_) send_view(peer);
}

void Membership::handle_vote(MemberId sender, const proto::Vote& vote) {
  if (vote.view() < view_.number()) send_view(peers_.at(sender));
  if (vote.view() != view_.number() || find_member(view_, sender) == nullptr) return;
  if (vote.kind() == proto::Vote::PREPARE || vote.kind() == proto::Vote::ACCEPT) {
    const proto::Vote answer = agreement_.answer(vote);
    return sender == id_ ? handle_vote(id_, answer) : send_(sender, message_of(answer));
  }
  const Agreement::Progress progress = agreement_.count(view_, sender, vote);
  if (progress.request) ask_members(*progress.request);
  if (progress.chosen) adopt(*progress.chosen);
}

// This server's own vote comes last, since it may be all that a quorum needs.
void Membership::ask_members(const proto::Vote& request) {
  for (const proto::Member& member : view_.members()) {
    if (member.id() != id_) send_(member.id(), message_of(request));
  }
  handle_vote(id_, request);
}

// Those outside a view do not pass it among themselves, or it could outlive all of its members.
void Membership::send_view(Peer& peer) {
  if (member_since() == 0 && find_member(view_, peer.member.id()) == nullptr) return;
  if (peer.member.id() == id_ || std::exchange(peer.view_sent, view_.number()) == view_.number())
    return;
  Message message;
  *message.envelope.mutable_view() = view_;
  send_(peer.member.id(), std::move(message));
}

void Membership::send_status() {
  std::string bytes = status().SerializeAsString();
  if (bytes == sent_status_) return;
  sent_status_ = std::move(bytes);
  has_news_ = true;
  Message message;
  *message.envelope.mutable_member_status() = status();
  for (const auto& [id, peer] : peers_) {
    if (id != id_ && peer.member.is_server()) send_(id, message);
  }
}

bool Membership::leads() const {
  return self().is_server() && member_since() != 0 &&
         std::ranges::none_of(view_.members(), [&](const proto::Member& member) {
           return member.is_server() && member.index() < self().index() &&
                  peers_.at(member.id()).is_heard;
         });
}

void Membership::propose_if_due() {
  plan_conditions_.begin_round(now_);
  if (view_.number() == 0 && self().is_server() && self().index() == 0) {
    if (const std::optional<proto::View> first = first_view(job_, peers_, id_)) adopt(*first);
  }
  if (!leads() || is_job_done(view_)) return;
  std::optional<proto::View> next = plan_next_view(job_, view_, peers_, plan_conditions_);
  if (!next || now_ < next_ballot_) return;
  // Two servers that cannot hear each other both lead, and must not keep outbidding each other.
  next_ballot_ = now_ + kSecondsBetweenBallots * (1 + self().index());
  ask_members(agreement_.propose(*std::move(next), self().index(), job_.server_count()));
}

void Membership::check_deadlines() {
  if (view_.number() == 0) return expect_servers_to_come();
  expect_quorum_can_return();
  deadline_conditions_.begin_round(now_);
  const double timeout = job_.timeout_seconds;
  for (const auto& [id, peer] : peers_) {
    const proto::Member* member = find_member(view_, id);
    if (peer.is_heard || member == nullptr) continue;
    const bool is_gone_for_good = member->is_pinned() && !job_.allows_rejoining &&
                                  peer.has_hung_up && !view_.slices(member->index()).is_finished();
    if (now_ - peer.unheard_since > (is_gone_for_good ? kRedialSeconds : timeout)) {
      fail(ErrorCode::kPeerLost, "{} {}, and the job cannot go on without it", member_name(*member),
           peer.loss);
    }
  }
  if (member_since() == 0 && deadline_conditions_.seconds_held(Condition::kOutside) > timeout) {
    fail(ErrorCode::kPeerLost,
         "{} was not taken into the job within {} s; another process has its place, or not every "
         "server can reach it",
         member_name(self()), timeout);
  }
  for (int number = 0; number < view_.slices_size() && self().is_server(); ++number) {
    if (view_.slices(number).owner() != 0 ||
        deadline_conditions_.seconds_held(Condition::kUnowned, number) <= timeout)
      continue;
    fail(ErrorCode::kPeerLost, "no trainer has come for {} {} within {} s",
         job_.has_slices ? "slice" : "rank", number, timeout);
  }
}

// A process that calls a server learns from that call whether the server is there. But the later
// servers call the earlier ones, and may first take long to load their values. Trainers know of
// that, so a server gives up on the others only if no trainer is waiting too.
void Membership::expect_servers_to_come() {
  deadline_conditions_.begin_round(now_);
  std::set<int> present;
  for (const auto& [id, peer] : peers_) {
    if (!peer.member.is_server()) return;
    present.insert(peer.member.index());
  }
  for (int index = self().index(); index < job_.server_count(); ++index) {
    if (present.contains(index) ||
        deadline_conditions_.seconds_held(Condition::kAbsent, index) <= job_.timeout_seconds)
      continue;
    fail(ErrorCode::kPeerLost, "{} did not join {} within {} s", job_.server_name(index),
         member_name(self()), job_.timeout_seconds);
  }
}

// Spares the job its timeout if so many members are dead that the rest could never be a quorum.
void Membership::expect_quorum_can_return() const {
  std::set<MemberId> may_be_alive;
  std::vector<std::string> losses;
  for (const proto::Member& member : view_.members()) {
    const auto known = peers_.find(member.id());
    if (known != peers_.end() && !known->second.is_heard && known->second.has_hung_up &&
        now_ - known->second.unheard_since > kRedialSeconds) {
      losses.push_back(member_name(member) + " " + known->second.loss);
    } else {
      may_be_alive.insert(member.id());
    }
  }
  if (is_quorum(view_, may_be_alive)) return;
  fail(ErrorCode::kPeerLost, "{}{}", join(losses, ", and "),
       job_.replicas == 1 ? "" : ", which leaves too few of the job to go on");
}

}  // namespace flotilla

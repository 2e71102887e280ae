#include "flotilla/pserver/membership/peer_links.h"

#include "flotilla/runtime/base/awake_clock.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla {
namespace {

constexpr double kSecondsBetweenChecks = 0.05;
constexpr double kSecondsBetweenCalls = 0.1;
constexpr double kVerdictSeconds = 2;

}  // namespace

proto::Member new_member(const Job& job, bool is_server, int index, bool is_pinned) {
  proto::Member member;
  member.set_id(hash_text(random_secret()) | 1);
  member.set_is_server(is_server);
  member.set_index(index);
  member.set_is_pinned(is_pinned);
  if (is_server) member.set_address(job.server_endpoints.at(index));
  return member;
}

PeerLinks::PeerLinks(const Job& job, const Credentials& credentials, Transport& transport,
                     Membership& membership, Callbacks callbacks)
    : job_(job),
      credentials_(credentials),
      transport_(transport),
      membership_(membership),
      callbacks_(std::move(callbacks)),
      dialings_(membership.self().is_server() ? membership.self().index() : job.server_count()) {}

void PeerLinks::send(MemberId peer, Message message) {
  if (const auto found = link_by_peer_.find(peer); found != link_by_peer_.end())
    transport_.send(found->second, std::move(message));
}

void PeerLinks::accept(int link, proto::Member caller) {
  if (!caller.is_server()) caller.set_address(transport_.peer(link));
  add(link, caller, std::nullopt);
}

bool PeerLinks::handle(LinkEvent& event) {
  const auto found = links_.find(event.link);
  if (found == links_.end()) {
    const auto dialing = std::ranges::find_if(
        dialings_, [&](const Dialing& one) { return one.call && one.call->link() == event.link; });
    if (dialing == dialings_.end()) return false;
    advance_call(static_cast<int>(dialing - dialings_.begin()), event);
    return true;
  }
  const MemberId peer = found->second.peer;
  if (!event.message) {
    remove(event.link);
    membership_.note_unheard(peer, event.end_reason, event.seconds_silent < job_.timeout_seconds);
    return true;
  }
  if (event.message->envelope.has_failure()) found->second.has_failed = true;
  if (!membership_.receive(peer, event.message->envelope) && callbacks_.on_chain_message)
    callbacks_.on_chain_message(peer, *std::move(event.message));
  return true;
}

// Once the job runs, it is for the view to say whether a server is missed. Before that, a failed
// call is fatal if it has been refused or has used up the timeout.
void PeerLinks::advance_call(int server, const LinkEvent& event) {
  Dialing& dialing = dialings_[server];
  std::optional<proto::Introduction> answer;
  try {
    if (dialing.call) answer = dialing.call->advance(event);
  } catch (const Error& error) {
    transport_.close(event.link);
    dialing.call.reset();
    dialing.next_attempt = now_ + kSecondsBetweenCalls;
    const bool is_final =
        error.code() == ErrorCode::kConfiguration || event.seconds_silent > job_.timeout_seconds;
    if (is_final && membership_.view().number() == 0) throw;
  }
  if (!answer) return;
  dialing.call.reset();
  dialing.is_linked = true;
  are_servers_loaded_ = are_servers_loaded_ && answer->is_loaded();
  add(event.link, answer->member(), server);
}

void PeerLinks::add(int link, const proto::Member& peer, std::optional<int> dialed_server) {
  if (const auto earlier = link_by_peer_.find(peer.id()); earlier != link_by_peer_.end())
    remove(earlier->second);
  links_.emplace(link, Link{peer.id(), peer.is_server(), dialed_server});
  link_by_peer_[peer.id()] = link;
  membership_.note_new_link(peer);
  if (callbacks_.on_new_link) callbacks_.on_new_link(peer.id());
  if (failure_) transport_.send(link, *failure_);
}

void PeerLinks::remove(int link) {
  const Link removed = links_.at(link);
  transport_.close(link);
  links_.erase(link);
  link_by_peer_.erase(removed.peer);
  if (removed.dialed_server) dialings_[*removed.dialed_server].is_linked = false;
}

void PeerLinks::tick(double now) {
  now_ = now;
  for (int server = 0; server < std::ssize(dialings_); ++server) {
    Dialing& dialing = dialings_[server];
    if (dialing.is_linked || dialing.call || now < dialing.next_attempt) continue;
    proto::Introduction own;
    *own.mutable_member() = membership_.self();
    dialing.call.emplace(job_, credentials_, transport_, server, std::move(own));
  }
  if (now < next_check_) return;
  next_check_ = now + kSecondsBetweenChecks;
  notice_silence();
  if (!membership_.view().has_begun()) notices_.log_if_due([this] { return name_awaited(); });
}

std::string PeerLinks::name_awaited() const {
  const auto unlinked = std::ranges::find(dialings_, false, &Dialing::is_linked);
  return unlinked != dialings_.end()
             ? job_.server_name(static_cast<int>(unlinked - dialings_.begin()))
             : "the job's other processes to join";
}

void PeerLinks::notice_silence() {
  const std::string loss = fmt::format("has been silent for {} s", job_.failover_seconds);
  for (auto next = links_.begin(); next != links_.end();) {
    auto& [number, link] = *next++;
    const bool is_silent = transport_.seconds_silent(number) > job_.failover_seconds;
    const bool was_silent = std::exchange(link.is_silent, is_silent);
    if (was_silent && !membership_.waits_for(link.peer)) {
      remove(number);
    } else if (is_silent && !was_silent) {
      membership_.note_unheard(link.peer, loss, /*has_hung_up=*/false);
    } else if (was_silent && !is_silent) {
      membership_.note_heard_again(link.peer);
    }
  }
}

bool PeerLinks::announce_failure(const Error& error, const std::function<void()>& poll) {
  const int64_t since = membership_.member_since();
  if (since == 0 && membership_.view().number() != 0)
    return std::ranges::none_of(links_, [](const auto& entry) { return entry.second.has_failed; });
  const bool is_own = error.code() != ErrorCode::kPeerLost;
  // The error for a lost peer is passed on unchanged, so that every process names the first cause.
  Message failure = failure_message(
      is_own ? fmt::format("{} failed: {}", member_name(membership_.self()), error.what())
             : error.what());
  failure.envelope.mutable_failure()->set_view(membership_.view().number());
  for (const auto& [number, link] : links_) transport_.send(number, failure);
  failure_ = std::move(failure);

  try {
    for (AwakeClock clock; is_own && since != 0 && clock.seconds() < kVerdictSeconds;) {
      poll();
      if (membership_.member_since() != since) return true;
    }
  } catch (const Error&) {
    // A peer has passed the failure on, so the job has ended.
    for (const auto& [number, link] : links_) {
      if (link.has_failed) transport_.close(number);
    }
  }
  linger();
  return false;
}

void PeerLinks::leave(const std::function<void()>& poll) {
  try {
    for (AwakeClock clock;
         !membership_.is_view_known_to_servers() && clock.seconds() < kVerdictSeconds;)
      poll();
  } catch (const Error& error) {
    log(LogLevel::kDebug, "after the job's end: {}", error.what());
  }
  for (const auto& [number, link] : links_) {
    if (link.is_to_server) transport_.close(number);
  }
  linger();
}

void PeerLinks::linger() {
  for (const Dialing& dialing : dialings_) {
    if (dialing.call) transport_.close(dialing.call->link());
  }
  transport_.linger();
}

}  // namespace flotilla

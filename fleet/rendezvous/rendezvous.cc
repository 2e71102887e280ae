#include "flotilla/fleet/rendezvous/rendezvous.h"

#include <sysexits.h>

#include <algorithm>

#include "flotilla/pserver/net/address/host_lock.h"
#include "flotilla/pserver/net/auth/listening_address.h"
#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla {
namespace {

constexpr double kSecondsBetweenJoinAttempts = 1;

ProcessGroup checked_group(const proto::Plan::Group& planned) {
  ProcessGroup group{{planned.endpoints().begin(), planned.endpoints().end()},
                     {planned.local_indices().begin(), planned.local_indices().end()}};
  const auto is_listed = [&](int index) { return index >= 0 && index < planned.endpoints_size(); };
  if (group.endpoints.empty() || !std::ranges::all_of(group.endpoints, is_endpoint) ||
      group.local_indices.size() > kMostOfEachRoleOnAMachine ||
      !std::ranges::all_of(group.local_indices, is_listed))
    fail(ErrorCode::kBadData, "the master sent a plan that cannot be used");
  return group;
}

}  // namespace

Rendezvous::Rendezvous(std::string master_endpoint, proto::Join join, std::string participant_noun,
                       WaitLimit wait_limit)
    : master_endpoint_(std::move(master_endpoint)),
      master_name_("the master at " + master_endpoint_),
      join_(std::move(join)),
      participant_noun_(std::move(participant_noun)),
      wait_limit_(std::move(wait_limit)) {}

JobLayout Rendezvous::join(int restarts, int forgiven_restarts) {
  if (!has_resolved_addresses_) resolve_addresses();
  join_.set_restarts(restarts);
  join_.set_forgiven_restarts(forgiven_restarts);
  is_halted_ = false;
  client_.reset();
  std::string progress;
  if (await_plan(progress))
    return {checked_group(plan_.servers()), checked_group(plan_.trainers())};

  client_.reset();
  if (progress.empty()) {
    fail(ErrorCode::kPeerLost, "{}",
         link_error_.empty()
             ? fmt::format("{} gave no place within {} s", master_name_, wait_limit_.seconds)
             : link_error_);
  }
  // Many systems map their own host name to a loopback address.
  const bool is_master_unreachable =
      master_ && local_master_address_ && local_master_address_->is_loopback() &&
      host_of(master_endpoint_) != local_master_address_->text() && !environment(kBindVariable);
  fail(ErrorCode::kPeerLost, "at {}, within {} s only {}{}", master_name_, wait_limit_.seconds,
       progress,
       is_master_unreachable
           ? fmt::format(". Here that name is {}, which no other machine can reach; see {}",
                         local_master_address_->text(), kBindVariable)
           : "");
}

JobLayout Rendezvous::join_once() {
  JobLayout layout = join(0);
  finish_round({});
  return layout;
}

// Returns false if the time runs out. `progress` receives the master's last word on who has joined.
bool Rendezvous::await_plan(std::string& progress) {
  // The extra time lets an unanswered link reach its own timeout, whose error says more.
  constexpr double kSpareSeconds = 0.5;
  link_error_.clear();
  AwakeClock clock;
  for (double next_try = 0, next_notice = kSecondsBetweenNotices;
       clock.seconds() < wait_limit_.seconds + kSpareSeconds;) {
    wait_limit_.check_cancelled();
    if (clock.seconds() >= next_try) {
      next_try = clock.seconds() + kSecondsBetweenJoinAttempts;
      if (progress.empty() || !client_) follow_master_name();
      start_master_if_possible();
      Message request;
      *request.envelope.mutable_join() = join_;
      if (!client_)
        client_.emplace(master_name_, master_endpoint_, credentials_, wait_limit_.seconds, request);
    }
    if (clock.seconds() >= next_notice) {
      log(LogLevel::kWarning, "waiting for {}{}, for {:.0f} s so far", master_name_,
          progress.empty() ? "" : ", where " + progress, next_notice);
      next_notice *= 2;
    }
    if (!client_) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    const std::optional<Message> message = poll_master();
    if (!message) continue;
    if (message->envelope.has_plan()) {
      plan_ = message->envelope.plan();
      return true;
    }
    progress = printable(message->envelope.join_progress().description());
  }
  return false;
}

bool Rendezvous::must_halt() {
  const std::optional<Message> message = poll_master();
  is_halted_ = is_halted_ || !client_ || (message && message->envelope.has_halt());
  return is_halted_;
}

proto::RoundResult Rendezvous::finish_round(const proto::RoundResult& local_result) {
  Message report;
  *report.envelope.mutable_round_result() = local_result;
  if (client_) client_->send(std::move(report));
  while (client_) {
    wait_limit_.check_cancelled();
    const std::optional<Message> message = poll_master();
    if (!message || !message->envelope.has_round_result()) continue;
    client_.reset();
    return message->envelope.round_result();
  }
  proto::RoundResult result = local_result;
  result.set_rank(rank());
  if (local_result.kind() >= proto::RoundResult::FAILED) return result;
  result.set_kind(proto::RoundResult::CRASHED);
  result.set_exit_code(EX_TEMPFAIL);
  result.set_cause(link_error_);
  result.set_rank(-1);
  return result;
}

// Finds out whether this machine can run the master, and by which host the others reach it.
void Rendezvous::resolve_addresses() {
  const std::vector<Address> addresses = resolve(host_of(master_endpoint_), wait_limit_);
  find_local_master_address(addresses);
  // The other machines are known to reach this one by the master's host name. They may not reach
  // the address that the name has here.
  if (join_.host().empty() && local_master_address_) join_.set_host(host_of(master_endpoint_));
  wait_limit_.retry("a route to " + master_name_, [&] {
    for (const Address& address : addresses) {
      const std::optional<Address> source = address.source_address();
      if (join_.host().empty() && source) join_.set_host(source->text());
    }
    return !join_.host().empty();
  });
  has_resolved_addresses_ = true;
}

void Rendezvous::find_local_master_address(const std::vector<Address>& addresses) {
  if (!std::ranges::all_of(addresses, &Address::is_loopback))
    expect_access_control(master_endpoint_, credentials_);
  // The master listens on only one of its name's addresses. Otherwise two processes could each get
  // one of them, and both be the master.
  const auto local = std::ranges::find_if(addresses, [](const Address& address) {
    return address.is_local() && address.try_to_bind(0) == 0;
  });
  const bool is_forwarded = environment(kBindVariable) && join_.has_rank() && join_.rank() == 0;
  if (local != addresses.end()) {
    local_master_address_ = *local;
  } else if (is_forwarded) {
    local_master_address_ = addresses.front();
  }
  join_.set_is_beside_master(local_master_address_.has_value());
}

// When a pod is replaced, its name gives the old address for a while, even to the new pod itself.
void Rendezvous::follow_master_name() {
  if (local_master_address_) return;
  const std::vector<Address>& addresses = master_resolver_.addresses();
  if (!addresses.empty()) find_local_master_address(addresses);
  if (local_master_address_) client_.reset();
  master_resolver_.look_up_again();
}

void Rendezvous::start_master_if_possible() try {
  if (master_ || !local_master_address_) return;
  // Without the lock, two processes could both find the port free, and gRPC would log an error of
  // its own in the one that then fails to listen.
  const HostLock lock(fmt::format("flotilla-master-{}", port_of(master_endpoint_)));
  if (lock.is_held_elsewhere()) return;
  const std::string address =
      listening_address(endpoint_at(local_master_address_->text(), port_of(master_endpoint_)),
                        credentials_, wait_limit_);
  master_ = std::make_unique<Master>(address, credentials_, wait_limit_.seconds, join_,
                                     participant_noun_);
  log(LogLevel::kDebug, "this process is {}", master_name_);
} catch (const Error& error) {
  // kIo means that another process on this host became the master first.
  if (error.code() != ErrorCode::kIo) throw;
}

// Returns the master's next message, if one has come. If the link has ended, this notes why and
// resets `client_`.
std::optional<Message> Rendezvous::poll_master() try {
  return client_ ? client_->poll() : std::nullopt;
} catch (const Error& error) {
  if (error.code() != ErrorCode::kPeerLost) throw;
  link_error_ = error.what();
  client_.reset();
  return std::nullopt;
}

}  // namespace flotilla

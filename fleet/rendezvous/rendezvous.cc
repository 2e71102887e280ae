#include "flotilla/fleet/rendezvous/rendezvous.h"

#include <sysexits.h>

#include <algorithm>

#include "flotilla/pserver/net/address/host_lock.h"
#include "flotilla/pserver/net/auth/listening_address.h"
#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla {
namespace {

constexpr double kSecondsBetweenHostingTries = 1;

Layout::Role role_in(const proto::Plan::Role& planned) {
  Layout::Role role{{planned.endpoints().begin(), planned.endpoints().end()},
                    {planned.own().begin(), planned.own().end()}};
  const auto is_listed = [&](int place) { return place >= 0 && place < planned.endpoints_size(); };
  if (role.endpoints.empty() || !std::ranges::all_of(role.endpoints, is_endpoint) ||
      role.own.size() > kMostOfEachRoleOnAMachine || !std::ranges::all_of(role.own, is_listed))
    fail(ErrorCode::kBadData, "the master sent a plan that cannot be used");
  return role;
}

}  // namespace

Rendezvous::Rendezvous(std::string master, proto::Join join, std::string noun, WaitLimit wait_limit)
    : endpoint_(std::move(master)),
      name_("the master at " + endpoint_),
      join_(std::move(join)),
      noun_(std::move(noun)),
      wait_limit_(std::move(wait_limit)) {}

Layout Rendezvous::join(int restarts) {
  if (!is_located_) locate();
  join_.set_restarts(restarts);
  is_halted_ = false;
  visit_.reset();
  AwakeClock clock;
  std::string attendance;
  if (await_plan(clock, attendance)) return {role_in(plan_.servers()), role_in(plan_.trainers())};

  visit_.reset();
  if (attendance.empty()) {
    fail(ErrorCode::kPeerLost, "{}",
         loss_.empty() ? fmt::format("{} gave no place within {} s", name_, wait_limit_.seconds)
                       : loss_);
  }
  const bool is_hidden = master_ && address_to_host_ && address_to_host_->is_loopback() &&
                         host_of(endpoint_) != address_to_host_->text() &&
                         !environment(kBindVariable);
  fail(ErrorCode::kPeerLost, "at {}, within {} s only {}{}", name_, wait_limit_.seconds, attendance,
       is_hidden ? fmt::format(". Here that name is {}, which no other machine can reach; see {}",
                               address_to_host_->text(), kBindVariable)
                 : "");
}

Layout Rendezvous::meet_once() {
  Layout layout = join(0);
  settle({});
  return layout;
}

bool Rendezvous::await_plan(AwakeClock& clock, std::string& attendance) {
  // A visit that nobody answers ends within this, and says why.
  constexpr double kSpareSeconds = 0.5;
  loss_.clear();
  for (double next_try = 0, next_notice = kSecondsBetweenNotices;
       clock.seconds() < wait_limit_.seconds + kSpareSeconds;) {
    wait_limit_.check();
    if (clock.seconds() >= next_try) {
      next_try = clock.seconds() + kSecondsBetweenHostingTries;
      host_if_possible();
      Message request;
      *request.envelope.mutable_join() = join_;
      if (!visit_) visit_.emplace(name_, endpoint_, credentials_, wait_limit_.seconds, request);
    }
    if (clock.seconds() >= next_notice) {
      log(LogLevel::kWarning, "waiting for {}{}, for {:.0f} s so far", name_,
          attendance.empty() ? "" : ", where " + attendance, next_notice);
      next_notice *= 2;
    }
    if (!visit_) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    const std::optional<Message> message = hear();
    if (!message) continue;
    if (message->envelope.has_plan()) {
      plan_ = message->envelope.plan();
      return true;
    }
    attendance = printable(message->envelope.attendance().description());
  }
  return false;
}

bool Rendezvous::must_halt() {
  const std::optional<Message> message = hear();
  is_halted_ = is_halted_ || !visit_ || (message && message->envelope.has_halt());
  return is_halted_;
}

proto::Ending Rendezvous::settle(const proto::Ending& own) {
  Message report;
  *report.envelope.mutable_ending() = own;
  if (visit_) visit_->send(std::move(report));
  while (visit_) {
    wait_limit_.check();
    const std::optional<Message> message = hear();
    if (!message || !message->envelope.has_ending()) continue;
    visit_.reset();
    return message->envelope.ending();
  }
  proto::Ending ending = own;
  ending.set_rank(rank());
  if (own.kind() >= proto::Ending::ERRED) return ending;
  ending.set_kind(proto::Ending::CRASHED);
  ending.set_exit_code(EX_TEMPFAIL);
  ending.set_cause(loss_);
  ending.set_rank(-1);
  return ending;
}

void Rendezvous::locate() {
  const std::vector<Address> addresses = resolve(host_of(endpoint_), wait_limit_);
  if (!std::ranges::all_of(addresses, &Address::is_loopback))
    expect_guarded(endpoint_, credentials_);
  // Of a name's addresses it takes only one, or two processes could each be the master.
  const auto own = std::ranges::find_if(
      addresses, [](const Address& one) { return one.is_own() && one.try_to_bind(0) == 0; });
  const bool is_forwarded = environment(kBindVariable) && join_.has_rank() && join_.rank() == 0;
  if (own != addresses.end()) {
    address_to_host_ = *own;
  } else if (is_forwarded) {
    address_to_host_ = addresses.front();
  }
  join_.set_is_beside_master(address_to_host_.has_value());
  // The others know that this spelling leads here, which its address here need not.
  if (join_.host().empty() && address_to_host_) join_.set_host(host_of(endpoint_));
  wait_limit_.retry("a route to " + name_, [&] {
    for (const Address& address : addresses) {
      const std::optional<Address> near_end = address.own_towards();
      if (join_.host().empty() && near_end) join_.set_host(near_end->text());
    }
    return !join_.host().empty();
  });
  is_located_ = true;
}

void Rendezvous::host_if_possible() try {
  if (master_ || !address_to_host_) return;
  // Of two that both found the port free, one would be told otherwise in gRPC's own words.
  const HostLock lock(fmt::format("flotilla-master-{}", port_of(endpoint_)));
  if (lock.is_anothers()) return;
  const std::string address = listening_address(
      endpoint_at(address_to_host_->text(), port_of(endpoint_)), credentials_, wait_limit_);
  master_ = std::make_unique<Master>(address, credentials_, wait_limit_.seconds, join_, noun_);
  log(LogLevel::kDebug, "this process is {}", name_);
} catch (const Error& error) {
  if (error.code() != ErrorCode::kIo) throw;  // Otherwise another on this host was first.
}

std::optional<Message> Rendezvous::hear() try {
  return visit_ ? visit_->poll() : std::nullopt;
} catch (const Error& error) {
  if (error.code() != ErrorCode::kPeerLost) throw;
  loss_ = error.what();
  visit_.reset();
  return std::nullopt;
}

}  // namespace flotilla

#include "flotilla/pserver/net/rpc/route.h"

#include <absl/strings/str_replace.h>
#include <netdb.h>

#include <algorithm>
#include <thread>

#include "flotilla/pserver/net/address/address.h"
#include "flotilla/pserver/net/address/endpoint.h"
#include "flotilla/pserver/net/rpc/channels.h"
#include "flotilla/runtime/base/fail.h"

namespace flotilla {
namespace {

constexpr std::chrono::seconds kTimeBetweenLookups{1};

// One list has one family, so among IPv6 addresses an IPv4 address takes its mapped form.
std::string target_for(const std::vector<Address>& addresses, int port) {
  if (addresses.empty()) return "";
  const bool has_ipv6 = std::ranges::any_of(addresses, &Address::is_ipv6);
  Endpoints list;
  for (const Address& address : addresses)
    list.push_back(
        endpoint_at((has_ipv6 && !address.is_ipv6() ? "::ffff:" : "") + address.text(), port));
  return (has_ipv6 ? "ipv6:" : "ipv4:") + absl::StrReplaceAll(join(list, ","), {{"%", "%25"}});
}

}  // namespace

Route::Route(std::string endpoint, std::optional<TlsFiles> tls)
    : endpoint_(std::move(endpoint)),
      tls_(std::move(tls)),
      target_(target_for(look_up(host_of(endpoint_), AI_NUMERICHOST), port_of(endpoint_))),
      is_fixed_(!target_.empty()) {}

std::shared_ptr<grpc::Channel> Route::channel() {
  if (lookup_.valid() && lookup_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    const std::string found = lookup_.get();
    if (!found.empty() && std::exchange(target_, found) != found) channel_.reset();
  }
  if (target_.empty()) look_up_again();
  if (!channel_ && !target_.empty()) channel_ = channel_to(target_, endpoint_, tls_);
  return channel_;
}

// Nobody waits for the thread, since a look-up cannot be cancelled.
void Route::look_up_again() {
  const auto now = std::chrono::steady_clock::now();
  if (is_fixed_ || lookup_.valid() || now < next_lookup_) return;
  next_lookup_ = now + kTimeBetweenLookups;
  std::packaged_task<std::string()> task(
      [endpoint = endpoint_] { return target_for(look_up(host_of(endpoint)), port_of(endpoint)); });
  lookup_ = task.get_future();
  std::thread(std::move(task)).detach();
}

Route Route::parallel() const {
  Route route(endpoint_, tls_);
  route.target_ = target_;
  route.is_fixed_ = true;
  return route;
}

}  // namespace flotilla

#include "flotilla/pserver/net/address/resolver.h"

#include <netdb.h>

#include <memory>
#include <thread>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla {
namespace {

constexpr std::chrono::seconds kTimeBetweenLookups{1};

// Returns an empty list if the host does not resolve. The flags are those of getaddrinfo.
std::vector<Address> look_up(const std::string& host, int flags = 0) {
  addrinfo hints = {};
  hints.ai_flags = flags;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &hints, &first) != 0) return {};
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, freeaddrinfo);
  std::vector<Address> addresses;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next)
    addresses.emplace_back(*entry->ai_addr);
  return addresses;
}

}  // namespace

void WaitLimit::retry(const std::string& what, const std::function<bool()>& attempt) const {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  for (bool is_first = true; !attempt(); is_first = false) {
    if (is_first) log(LogLevel::kWarning, "waiting up to {} s for {}", seconds, what);
    if (std::chrono::steady_clock::now() > deadline)
      fail(ErrorCode::kPeerLost, "waited {} s in vain for {}", seconds, what);
    check_cancelled();
    std::this_thread::sleep_for(std::chrono::milliseconds(250));
  }
}

std::vector<Address> resolve(const std::string& host, const WaitLimit& wait_limit) {
  std::vector<Address> addresses;
  wait_limit.retry(fmt::format("the name {} to resolve", quote(host)), [&] {
    addresses = look_up(host);
    return !addresses.empty();
  });
  return addresses;
}

std::vector<Address> numeric_addresses(const std::string& host) {
  return look_up(host, AI_NUMERICHOST);
}

BackgroundResolver::BackgroundResolver(std::string host)
    : host_(std::move(host)),
      addresses_(numeric_addresses(host_)),
      is_fixed_(!addresses_.empty()) {}

const std::vector<Address>& BackgroundResolver::addresses() {
  if (lookup_.valid() && lookup_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    std::vector<Address> found = lookup_.get();
    if (!found.empty()) addresses_ = std::move(found);
  }
  if (addresses_.empty()) look_up_again();
  return addresses_;
}

void BackgroundResolver::look_up_again() {
  const auto now = std::chrono::steady_clock::now();
  if (is_fixed_ || lookup_.valid() || now < next_lookup_) return;
  next_lookup_ = now + kTimeBetweenLookups;
  std::packaged_task<std::vector<Address>()> task([host = host_] { return look_up(host); });
  lookup_ = task.get_future();
  std::thread(std::move(task)).detach();
}

BackgroundResolver BackgroundResolver::fixed_copy() const {
  BackgroundResolver copy(host_);
  copy.addresses_ = addresses_;
  copy.is_fixed_ = true;
  return copy;
}

}  // namespace flotilla

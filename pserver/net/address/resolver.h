// Turns host names into addresses with the system's resolver, either waiting or in the background.
#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <string>
#include <vector>

#include "flotilla/pserver/net/address/address.h"

namespace flotilla {

// Limits the wait for something that may appear later, such as a name or a route.
struct WaitLimit {
  // Calls `attempt` until it returns true. Throws kPeerLost, naming `what`, if the time runs out.
  void retry(const std::string& what, const std::function<bool()>& attempt) const;

  double seconds;
  std::function<void()> check_cancelled;  // The waiter calls it often. It throws to end the wait.
};

// Returns at least one address. It keeps trying within the limit, since a scheduler may publish a
// name some time after it has started the process.
std::vector<Address> resolve(const std::string& host, const WaitLimit& wait_limit);

// Returns the address that the host spells, or none if it is a name. It never waits.
std::vector<Address> numeric_addresses(const std::string& host);

// Keeps the addresses of one host up to date, and never blocks. gRPC's own resolver is not used: it
// knows only the hosts file and DNS and waits for both, while servers ask the system.
//
// It is not thread-safe. A look-up cannot be cancelled, so each runs on a detached thread that may
// outlive this object.
class BackgroundResolver {
 public:
  explicit BackgroundResolver(std::string host);

  // Returns the addresses from the last look-up that found any. Until there is one, it returns an
  // empty list and keeps looking.
  const std::vector<Address>& addresses();

  // Starts a new look-up, at most once a second. Call it when the addresses do not work, since the
  // name may have moved.
  void look_up_again();

  // Returns a resolver that keeps the present addresses and never looks the name up.
  BackgroundResolver fixed_copy() const;

 private:
  std::string host_;
  std::vector<Address> addresses_;
  bool is_fixed_;
  std::future<std::vector<Address>> lookup_;
  std::chrono::steady_clock::time_point next_lookup_;
};

}  // namespace flotilla

#include "flotilla/pserver/server/server_threads.h"

#include <algorithm>

#include "flotilla/pserver/net/address/endpoint.h"
#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/hash.h"

namespace flotilla {

int server_thread_count(const Job& job, int index,
                        const std::vector<std::string>& trainer_endpoints, int cores) {
  if (const std::optional<std::string> given = environment(kServerThreadsVariable))
    return whole_number_within(kServerThreadsVariable, *given, 1, kShardCount);
  // A usual step has work for no more, and a container may see far more cores than it is allowed.
  constexpr int kMostByDefault = 8;
  const std::string host = host_of(job.server_endpoints.at(index));
  const auto is_here = [&](const std::string& endpoint) { return host_of(endpoint) == host; };
  const bool is_loopback = host.starts_with("127.") || host == "localhost" || host == "::1";
  const int64_t processes =
      std::ranges::count_if(job.server_endpoints, is_here) +
      (is_loopback ? job.trainer_count : std::ranges::count_if(trainer_endpoints, is_here));
  return std::clamp(static_cast<int>(cores / processes), 1, kMostByDefault);
}

}  // namespace flotilla

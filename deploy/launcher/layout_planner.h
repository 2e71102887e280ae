#pragma once

#include <deque>

#include "flotilla/deploy/launcher/launch_options.h"
#include "flotilla/fleet/rendezvous/layout.h"
#include "flotilla/proto/rendezvous.pb.h"
#include "flotilla/pserver/net/address/reserved_port.h"
#include "flotilla/pserver/net/address/resolver.h"

namespace flotilla {

// Turns a launcher's options into endpoints, and finds the processes that this machine runs.
//
// The ports that it chooses stay reserved for as long as it lives. The options must outlive it, and
// it is not thread-safe.
class LayoutPlanner {
 public:
  explicit LayoutPlanner(const ClusterOptions& options) : options_(options) {}

  // Returns the processes that this machine offers, for a job whose master makes the layout.
  proto::Join join_request();

  // Returns the layout of a job that has no master.
  JobLayout layout(const WaitLimit& wait_limit);

 private:
  int next_port();
  ProcessGroup group_on_loopback(int count);
  std::vector<int> local_indices_in(const Endpoints& list, const WaitLimit& wait_limit) const;

  const ClusterOptions& options_;
  std::deque<ReservedPort> reserved_;
  int ports_taken_ = 0;  // It counts the ports that were given out from --start-port on.
};

}  // namespace flotilla

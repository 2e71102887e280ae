// Turns a launcher's options into endpoints.
#pragma once

#include <deque>

#include "flotilla/deploy/launcher/launch_options.h"
#include "flotilla/fleet/rendezvous/layout.h"
#include "flotilla/proto/rendezvous.pb.h"
#include "flotilla/pserver/net/address/address.h"
#include "flotilla/pserver/net/address/reserved_port.h"

namespace flotilla {

// It keeps the ports that it has chosen free while it lives.
class MachineShare {
 public:
  explicit MachineShare(const ClusterOptions& options) : options_(options) {}

  // With a master: what this machine offers.
  proto::Join offer();

  // Without: the whole job.
  Layout layout(const WaitLimit& wait_limit);

 private:
  int next_port();
  Layout::Role counted(int count);
  std::vector<int> own_among(const Endpoints& list, const WaitLimit& wait_limit) const;

  const ClusterOptions& options_;
  std::deque<ReservedPort> reserved_;
  int ports_taken_ = 0;
};

}  // namespace flotilla

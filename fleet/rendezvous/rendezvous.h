#pragma once

#include <memory>

#include "flotilla/fleet/rendezvous/layout.h"
#include "flotilla/fleet/rendezvous/master.h"
#include "flotilla/pserver/client/control_client.h"
#include "flotilla/pserver/net/address/address.h"

namespace flotilla {

// One machine's part in the rounds of a job. It is the master too, if the master's address is this
// machine's and nobody listens there yet.
class Rendezvous {
 public:
  // If the Join has no host, it gets this machine's address on the route to the master.
  Rendezvous(std::string master, proto::Join join, std::string noun, WaitLimit wait_limit);

  // Waits until all have joined. Throws kPeerLost, naming who is missing, if they do not in time.
  Layout join(int restarts);

  // The same, for processes that will not restart. The master stays until all have their plans.
  Layout meet_once();

  // These two are known after `join`. The restarts are the most that any machine has made.
  int rank() const { return plan_.rank(); }
  int restarts() const { return plan_.restarts(); }

  // Whether another machine has failed or the master is lost. It takes some hundredths of a second.
  bool must_halt();

  // Says how this machine's processes ended, and waits to hear how the whole job did.
  proto::Ending settle(const proto::Ending& own);

 private:
  void locate();
  void host_if_possible();
  bool await_plan(AwakeClock& clock, std::string& attendance);
  std::optional<Message> hear();

  const std::string endpoint_;
  const std::string name_;
  proto::Join join_;
  const std::string noun_;
  const WaitLimit wait_limit_;
  const Credentials credentials_ = Credentials::from_environment();
  bool is_located_ = false;
  std::optional<Address> address_to_host_;
  std::unique_ptr<Master> master_;
  std::optional<ControlClient> visit_;
  proto::Plan plan_;
  bool is_halted_ = false;
  std::string loss_;  // How the last visit ended.
};

}  // namespace flotilla

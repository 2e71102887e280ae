#pragma once

#include <memory>

#include "flotilla/fleet/rendezvous/layout.h"
#include "flotilla/fleet/rendezvous/master.h"
#include "flotilla/pserver/client/control_client.h"
#include "flotilla/pserver/net/address/resolver.h"

namespace flotilla {

// One machine's side of the protocol in proto/rendezvous.proto. In each round, call `join`, then
// `must_halt` while the processes run, and then `finish_round`.
//
// It also runs the Master, if the master's address belongs to this machine and nobody listens there
// yet. It is not thread-safe.
class Rendezvous {
 public:
  // If the Join has no host, it gets this machine's address on the route to the master.
  // `participant_noun` is "machine" or "task", for messages.
  Rendezvous(std::string master_endpoint, proto::Join join, std::string participant_noun,
             WaitLimit wait_limit);

  // Waits until all machines have joined, and returns the job's layout. Throws kPeerLost, naming
  // the missing machines, if they do not come in time.
  JobLayout join(int restarts, int forgiven_restarts = 0);

  // Joins a round and finishes it at once, for processes that will not restart. The process that
  // runs the master returns only when all the others have their plans.
  JobLayout join_once();

  // These are known after `join`. The counts are the highest of any machine.
  int rank() const { return plan_.rank(); }
  int restarts() const { return plan_.restarts(); }
  int forgiven_restarts() const { return plan_.forgiven_restarts(); }

  // Returns whether another machine has failed or the master is lost. It takes a few hundredths of
  // a second.
  bool must_halt();

  // Reports how this machine's processes ended, and waits for the result of the whole job. If the
  // master is lost, the result is a crash, unless this machine has a failure of its own to report.
  proto::RoundResult finish_round(const proto::RoundResult& local_result);

 private:
  void resolve_addresses();
  void find_local_master_address(const std::vector<Address>& addresses);
  void follow_master_name();
  void start_master_if_possible();
  bool await_plan(std::string& progress);
  std::optional<Message> poll_master();

  const std::string master_endpoint_;
  const std::string master_name_;
  proto::Join join_;
  const std::string participant_noun_;
  const WaitLimit wait_limit_;
  const Credentials credentials_ = Credentials::from_environment();
  bool has_resolved_addresses_ = false;
  BackgroundResolver master_resolver_{host_of(master_endpoint_)};
  std::optional<Address> local_master_address_;  // It is set if this machine can run the master.
  std::unique_ptr<Master> master_;               // It is set if this process runs the master.
  std::optional<ControlClient> client_;          // This round's link to the master, while it lasts.
  std::string link_error_;                       // Why the last link to the master ended.
  proto::Plan plan_;
  bool is_halted_ = false;
};

}  // namespace flotilla

// A whole job in one thread. The classes that decide anything are the real ones: Membership,
// ServerNode with its replicas and dispatchers, and PartitionSession. Only the links, the clocks,
// the values and the trainers' loops are simulated.
#pragma once

#include <memory>

#include "flotilla/pserver/replication/server_node.h"
#include "flotilla/tests/pserver/membership/simulated_network.h"

namespace flotilla::simulation {

class Process;

class SimulatedJob {
 public:
  SimulatedJob(Job job, uint64_t seed);
  ~SimulatedJob();

  const Job& job() const { return job_; }
  Network& network() { return network_; }

  // Returns the newest view that any process has known.
  const proto::View& view() const { return views_.rbegin()->second; }

  // Starts a process after a while, and returns its id.
  MemberId start(bool is_server, int index, double delay = 0);

  // Returns those that have been started, and have not ended.
  std::vector<proto::Member> processes() const;

  void kill(MemberId id);
  void freeze(MemberId id, double seconds);
  void reset_link(MemberId one, MemberId other);
  void reset_slice_links(MemberId one, MemberId other);

  // Lets a little time pass. It throws std::logic_error if an invariant is broken, and Error if a
  // member gives the job up. Any other process that gives up is started again.
  void tick();

  // Returns whether every process is a member and awake, and every partition has all its copies.
  bool is_healthy() const;

  // Call it once the job is done. It throws unless every copy has had each batch exactly once, and
  // in the same order as the partition's other copies. It returns a hash of all the values.
  int64_t check_values() const;

 private:
  friend class Process;
  friend class ServerProcess;
  friend class TrainerProcess;

  Process* find(MemberId id) const;
  Process* find_listening_server(int index) const;
  void note_view(const proto::View& view);

  const Job job_;
  Network network_;
  std::vector<std::unique_ptr<Process>> processes_;
  MemberId last_id_ = 0;
  std::map<int64_t, proto::View> views_ = {{0, {}}};

  // For each partition, the most batches that any slice has seen it to have applied.
  std::vector<int64_t> batches_seen_;
};

}  // namespace flotilla::simulation

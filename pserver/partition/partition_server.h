#pragma once

#include "flotilla/pserver/monitoring/traffic_stats.h"
#include "flotilla/pserver/partition/dispatcher.h"
#include "flotilla/pserver/partition/partition_values.h"
#include "flotilla/pserver/protocol/job.h"

namespace flotilla {

// Serves one partition: it joins the values, the job's update policy and a Dispatcher, and counts
// the traffic. It knows no network, and is not thread-safe.
class PartitionServer {
 public:
  // See Dispatcher::Callbacks.
  struct Callbacks {
    std::function<void(int rank, Message)> reply;
    std::function<void(int rank, const Message& entry)> record = {};
  };

  PartitionServer(const Job& job, std::unique_ptr<PartitionValues> values, Callbacks callbacks);

  Dispatcher& dispatcher() { return dispatcher_; }
  const Dispatcher& dispatcher() const { return dispatcher_; }
  PartitionValues& values() const { return *values_; }

  void receive(int rank, Message request);
  void replay(int rank, Message entry);
  void note_loss(int rank, double seconds_silent);

  // Notes what has happened in the background, and throws if the job cannot go on. Call it often.
  void poll();

  // Returns all of a server's status that does not depend on its links.
  proto::ServerStatus status() const;

 private:
  double uptime() const;
  Dispatcher::Callbacks dispatcher_callbacks(Callbacks callbacks);
  std::optional<Dispatcher::Checkpoints> checkpoints(const Job& job) const;

  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::unique_ptr<PartitionValues> values_;
  std::unique_ptr<CheckpointStorage> empty_storage_ = make_empty_storage();
  TrafficStats traffic_;
  Dispatcher dispatcher_;
  double last_folder_check_ = 0;
};

}  // namespace flotilla

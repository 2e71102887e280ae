#pragma once

#include "flotilla/deploy/launcher/local_cluster.h"
#include "flotilla/proto/rendezvous.pb.h"

namespace flotilla {

// These read a status that waitpid has given. An abort does not count as a crash. It comes from an
// uncaught exception, which a restart would only repeat.
bool exited_with(int status, int code);
bool has_crashed(int status);
std::string how_it_ended(int status);

// Tells which process caused a failure, and which processes only failed because of it.
//
// It records the state of a cluster's processes when it is constructed. It points to them, so use
// it only until the cluster is started again.
class FailureAnalysis {
 public:
  explicit FailureAnalysis(const LocalCluster& cluster);

  bool has_failure() const { return !causes_.empty() || !lost_peer_exits_.empty(); }

  // Returns whether every process that failed only lost a peer, and no process is suspended.
  bool is_unexplained() const { return causes_.empty() && suspended_ == nullptr; }

  // Returns this machine's result for the round. There must be a failure.
  proto::RoundResult round_result() const;

  // Logs the cause for the user. There must be a failure.
  void report() const;

 private:
  struct Exit {
    const JobProcess* process;
    int status;  // It is in the form that waitpid gives.
  };

  const Exit& main_exit() const {
    return causes_.empty() ? lost_peer_exits_.front() : causes_.front();
  }
  void report_other_causes() const;

  std::vector<Exit> causes_;           // These processes crashed or failed. Crashes come first.
  std::vector<Exit> lost_peer_exits_;  // These processes lost a peer, or were pre-empted.
  const JobProcess* suspended_ = nullptr;
};

}  // namespace flotilla

// Tells which process's failure was the cause of the others'.
#pragma once

#include "flotilla/deploy/launcher/local_cluster.h"
#include "flotilla/proto/rendezvous.pb.h"

namespace flotilla {

// What had happened to a cluster's processes at one moment.
class Failure {
 public:
  explicit Failure(const LocalCluster& cluster);

  bool has_happened() const { return !causes_.empty() || !followers_.empty(); }

  // Whether all that have failed say that they lost a peer, and none is seen to be frozen.
  bool is_unexplained() const { return causes_.empty() && frozen_ == nullptr; }

  // A trainer that crashed, if the rest of the job is still going.
  const Member* lone_trainer() const;

  // The rest need has_happened.
  proto::Ending ending() const;
  void report() const;

 private:
  struct Exit {
    const Member* member;
    int status;
  };

  const Exit& first() const { return causes_.empty() ? followers_.front() : causes_.front(); }
  void report_other_causes() const;

  std::vector<Exit> causes_;
  std::vector<Exit> followers_;  // Those that lost a peer, or were pre-empted.
  const Member* frozen_ = nullptr;
  bool has_all_servers_ = true;
};

}  // namespace flotilla

#pragma once

#include <array>
#include <map>

#include "flotilla/deploy/launcher/local_cluster.h"
#include "flotilla/runtime/base/awake_clock.h"

namespace flotilla {

// Replaces a lost process while the rest of a job with slices or replicas goes on. The processes
// themselves say whether that can be, so it does nothing in any other job.
//
// Make one for each start of the cluster, which must outlive it. It is not thread-safe.
class MemberReplacer {
 public:
  // A process is replaced any number of times, unless more than `most_attempts` in a row end before
  // they have joined. With 0, none is replaced, and the job goes on with fewer.
  MemberReplacer(LocalCluster& cluster, int most_attempts, int restarts, bool has_every_trainer)
      : cluster_(cluster),
        most_attempts_(most_attempts),
        restarts_(restarts),
        has_every_trainer_(has_every_trainer) {}

  // Replaces or excuses the processes that have ended. Call it often, before any FailureAnalysis.
  void poll();

  // Returns whether a process here is in a job that finds out by itself which machines it has lost.
  bool has_member() const;

  bool is_job_done() const { return done_at_.has_value(); }

 private:
  void handle_end(JobProcess& process, int status);
  void go_on_without(JobProcess& process, int status);
  bool is_role_replaceable(const JobProcess& process);
  void end_latecomers();

  LocalCluster& cluster_;
  const int most_attempts_;
  const int restarts_;
  const bool has_every_trainer_;
  std::array<bool, 2> can_replace_role_ = {};  // The index is `is_server`.
  std::map<const JobProcess*, int> attempts_;  // Since the process last joined.
  AwakeClock clock_;
  std::optional<double> done_at_;
};

}  // namespace flotilla

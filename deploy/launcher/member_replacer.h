#pragma once

#include <array>
#include <map>

#include "flotilla/deploy/launcher/local_cluster.h"
#include "flotilla/runtime/base/awake_clock.h"

namespace flotilla {

// Replaces a lost process while the rest of a job with views goes on. The processes themselves say
// whether that can be, so it does nothing in any other job.
//
// Make one for each start of the cluster, which must outlive it. It is not thread-safe.
class MemberReplacer {
 public:
  // A process is replaced any number of times, unless more than `max_restarts` in a row end before
  // they have joined. With 0, none is replaced, and the job goes on with fewer. One that stays
  // suspended for the timeout is killed first.
  MemberReplacer(LocalCluster& cluster, const LaunchOptions& options, int restarts,
                 bool is_all_local)
      : cluster_(cluster),
        most_attempts_(options.recovery.max_restarts),
        timeout_seconds_(options.timeout_seconds),
        restarts_(restarts),
        has_every_trainer_(is_all_local && options.needs_every_machine) {}

  // Replaces or excuses the processes that have ended. Call it often, before any FailureAnalysis.
  void poll();

  // Returns whether a process here is in a job that finds out by itself which machines it has lost.
  bool has_member() const;

  bool is_job_done() const { return done_at_.has_value(); }

 private:
  void handle_end(JobProcess& process, int status);
  void go_on_without(JobProcess& process, int status);
  bool is_role_replaceable(const JobProcess& process);
  void watch_for_suspension(const JobProcess& process);
  void end_latecomers();

  LocalCluster& cluster_;
  const int most_attempts_;
  const double timeout_seconds_;
  const int restarts_;
  const bool has_every_trainer_;
  std::array<bool, 2> can_replace_role_ = {};  // The index is `is_server`.
  std::map<const JobProcess*, int> attempts_;  // Since the process last joined.
  std::map<const JobProcess*, double> suspended_since_;
  AwakeClock clock_;
  std::optional<double> done_at_;
};

}  // namespace flotilla

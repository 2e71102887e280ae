// Decides when to start a job's processes again, and when to give up.
#include "flotilla/deploy/launcher/launcher.h"

#include <cmath>
#include <csignal>
#include <cstring>

#include "flotilla/deploy/launcher/exit_code.h"
#include "flotilla/deploy/launcher/failure_analysis.h"
#include "flotilla/deploy/launcher/layout_planner.h"
#include "flotilla/deploy/launcher/member_replacer.h"
#include "flotilla/deploy/launcher/restart_budget.h"
#include "flotilla/fleet/rendezvous/rendezvous.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla {
namespace {

// After one process has failed, the others get this long to notice and to log why they end.
constexpr double kFailureSpreadSeconds = 1;

// A process gets this long to exit.
constexpr double kExitWaitSeconds = 3;

// Stops the job after a signal, and returns the exit code. The processes get the grace period to
// save a last checkpoint, which a further Ctrl-C cuts short.
int stop_on_request(LocalCluster& cluster, double grace_seconds, bool has_only_joined) {
  const int number = cluster.stop_signals().front();
  const size_t signals_seen = cluster.stop_signals().size();
  if (number == SIGINT) log(LogLevel::kInfo, "stopping the job; Ctrl-C again kills it");
  cluster.signal_all(SIGTERM);
  cluster.signal_all(SIGCONT);
  cluster.wait_while(
      [&] {
        return cluster.stop_signals().size() == signals_seen ||
               cluster.stop_signals().back() != SIGINT;
      },
      (number == SIGQUIT ? 0 : grace_seconds) + kExitWaitSeconds);
  if (has_only_joined) {
    log(LogLevel::kWarning, "these trainers were stopped by a signal ({})", strsignal(number));
  } else {
    log(LogLevel::kWarning,
        "the job was stopped by a signal ({}); the same command goes on from its last checkpoint, "
        "if it has one",
        strsignal(number));
  }
  return number == SIGTERM ? kExitRestartable : 128 + number;
}

// Ends all processes after a failure, and returns the state just before that. It waits a little
// first, since a process that lost a peer may exit before the peer has logged its own error.
FailureAnalysis stop_after_failure(LocalCluster& cluster) {
  const auto has_no_stop_signal = [&] { return cluster.stop_signals().empty(); };
  cluster.wait_while(has_no_stop_signal, kFailureSpreadSeconds);
  cluster.wait_while(
      [&] { return has_no_stop_signal() && FailureAnalysis(cluster).is_unexplained(); },
      kExitWaitSeconds);
  FailureAnalysis failure(cluster);
  cluster.signal_all(SIGTERM);
  cluster.signal_all(SIGCONT);
  cluster.wait_while([] { return true; }, kExitWaitSeconds);
  return failure;
}

proto::RoundResult make_result(proto::RoundResult::Kind kind, int exit_code,
                               const std::string& cause) {
  proto::RoundResult result;
  result.set_kind(kind);
  result.set_exit_code(exit_code);
  result.set_cause(cause);
  return result;
}

// Runs this machine's part of a job in rounds, until the job is done or may not be restarted.
class Launcher {
 public:
  explicit Launcher(const LaunchOptions& options)
      : options_(options),
        budget_(options.recovery.max_restarts, options.cluster.log_dir),
        cluster_(options, budget_.progress_file()),
        planner_(options.cluster) {}

  int run() try {
    if (options_.cluster.master.empty()) {
      layout_ = planner_.layout(wait_limit_);
    } else {
      rendezvous_.emplace(options_.cluster.master, planner_.join_request(), "machine", wait_limit_);
    }
    while (true) {
      const proto::RoundResult result = rendezvous_ ? run_round(*rendezvous_) : run_processes();
      if (result.kind() == result.DONE) return kExitDone;
      if (result.kind() == result.FAILED) return result.exit_code();
      // Trainers that could not join have waited once already for a job that is not there.
      if (options_.cluster.join && !has_joined_ && result.kind() == result.LOST_PEER)
        return result.exit_code();
      if (!budget_.has_restart_left()) {
        log(LogLevel::kError, "the job is not restarted, since --max-restarts is {}",
            options_.recovery.max_restarts);
        return result.exit_code();
      }
      log(LogLevel::kWarning, "restarting the job ({})", budget_.spend());
    }
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kCancelled) throw;
    return stop_on_request(cluster_, is_training_ ? options_.recovery.grace_seconds : 0,
                           options_.cluster.join.has_value());
  }

 private:
  void check_for_signals() {
    cluster_.handle_pending_events();
    if (!cluster_.stop_signals().empty()) fail(ErrorCode::kCancelled, "stopped by a signal");
  }

  // Runs one round with the other machines, and returns the result of the whole job.
  proto::RoundResult run_round(Rendezvous& rendezvous) {
    proto::RoundResult local;
    try {
      layout_ = rendezvous.join(budget_.restarts(), budget_.forgiven());
      budget_.catch_up(rendezvous.restarts(), rendezvous.forgiven_restarts());
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kPeerLost || cluster_.processes().empty()) throw;
      log(LogLevel::kError, "{}", error.what());
      return make_result(proto::RoundResult::CRASHED, kExitRestartable, error.what());
    }
    try {
      local = run_processes();
    } catch (const Error& error) {
      // The other machines should not wait for this one to come back.
      if (error.code() != ErrorCode::kCancelled)
        rendezvous.finish_round(
            make_result(proto::RoundResult::FAILED, exit_code_for(error), error.what()));
      throw;
    }
    // Its members have agreed on that, and the machines that were lost on the way do not matter.
    if (is_done_by_members_ && local.kind() == local.DONE && !options_.needs_every_machine)
      return local;
    local.set_restarts(budget_.restarts());
    local.set_forgiven_restarts(budget_.forgiven());
    proto::RoundResult job = rendezvous.finish_round(local);
    budget_.catch_up(job.restarts(), job.forgiven_restarts());
    const bool has_remote_cause = job.kind() != job.DONE && job.rank() != rendezvous.rank() &&
                                  (job.kind() > local.kind() || job.kind() >= job.FAILED);
    if (has_remote_cause || local.kind() == local.LOST_PEER)
      log(LogLevel::kError, "{}", printable(job.cause()));
    return job;
  }

  // Starts this machine's processes, and returns their result once they have ended.
  proto::RoundResult run_processes() {
    const bool is_first_start = cluster_.processes().empty();
    cluster_.start_all(layout_, budget_.restarts());
    if (is_first_start || rendezvous_) log_start();
    is_training_ = true;
    MemberReplacer replacer(cluster_, options_, budget_.restarts(), layout_.is_all_local());
    has_joined_ = false;
    bool is_halted = false;
    const auto goes_on = [&] {
      budget_.note_progress();
      if (!cluster_.stop_signals().empty()) return false;
      is_halted = rendezvous_ && rendezvous_->must_halt() &&
                  (options_.needs_every_machine || !replacer.has_member());
      has_joined_ = options_.cluster.join && (has_joined_ || replacer.has_member());
      replacer.poll();
      return !is_halted && !FailureAnalysis(cluster_).has_failure();
    };
    while (true) {
      cluster_.wait_while(goes_on, HUGE_VAL);
      check_for_signals();
      if (is_halted) break;
      // The replacer gets to see every end that the analysis has seen.
      const bool may_have_failed = FailureAnalysis(cluster_).has_failure();
      replacer.poll();
      is_done_by_members_ = replacer.is_job_done();
      const bool has_ended = !cluster_.is_running();
      const bool has_failed = FailureAnalysis(cluster_).has_failure();
      if (has_ended && !has_failed) return {};
      if (may_have_failed && has_failed) break;
    }

    is_training_ = false;
    const FailureAnalysis failure = stop_after_failure(cluster_);
    budget_.note_progress();
    proto::RoundResult result =
        failure.has_failure()
            ? failure.round_result()
            : make_result(proto::RoundResult::HALTED, kExitRestartable, "it was halted");
    // A lost peer is not reported here if there is a master, which may know the real cause.
    if (failure.has_failure() && !(rendezvous_ && result.kind() == result.LOST_PEER))
      failure.report();
    check_for_signals();
    return result;
  }

  void log_start() const {
    if (const std::optional<int> first = options_.cluster.join) {
      return log(LogLevel::kInfo, "started trainers ({}) from rank {}; their logs are in {}",
                 layout_.trainers.local_indices.size(), *first,
                 printable(options_.cluster.log_dir));
    }
    const auto count_of = [&](const ProcessGroup& group) {
      return layout_.is_all_local()
                 ? std::to_string(group.local_indices.size())
                 : fmt::format("{} of {}", group.local_indices.size(), group.endpoints.size());
    };
    log(LogLevel::kInfo, "{}started the servers ({}) and trainers ({}); their logs are in {}",
        rendezvous_ ? fmt::format("machine {} ", rendezvous_->rank()) : "",
        count_of(layout_.servers), count_of(layout_.trainers), printable(options_.cluster.log_dir));
    log(LogLevel::kInfo, "to watch the job: flotilla status --servers {}",
        join(layout_.servers.endpoints, ","));
  }

  const LaunchOptions& options_;
  RestartBudget budget_;
  LocalCluster cluster_;
  LayoutPlanner planner_;
  const WaitLimit wait_limit_{options_.timeout_seconds, [this] { check_for_signals(); }};
  std::optional<Rendezvous> rendezvous_;
  JobLayout layout_;
  bool is_training_ = false;
  bool is_done_by_members_ = false;
  bool has_joined_ = false;  // Whether, with --join, a trainer has been taken in in this round.
};

}  // namespace

int launch(const LaunchOptions& options) { return Launcher(options).run(); }

}  // namespace flotilla

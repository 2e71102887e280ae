// When to start a job's processes again, and when to give up.
#include "flotilla/deploy/launcher/launcher.h"

#include <cmath>
#include <csignal>
#include <cstring>

#include "flotilla/deploy/launcher/exit_code.h"
#include "flotilla/deploy/launcher/failure.h"
#include "flotilla/deploy/launcher/machine_share.h"
#include "flotilla/fleet/rendezvous/rendezvous.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla {
namespace {

constexpr double kLastWordsSeconds = 1;
constexpr double kEndingSeconds = 3;
constexpr double kServersVerdictSeconds = 0.3;

// The processes get their grace, for a last checkpoint. Ctrl-C cuts that short.
int stop_on_request(LocalCluster& cluster, double grace_seconds) {
  const int number = cluster.interruptions().front();
  const size_t known = cluster.interruptions().size();
  if (number == SIGINT) log(LogLevel::kInfo, "stopping the job; Ctrl-C again kills it");
  cluster.signal_all(SIGTERM);
  cluster.wait_while(
      [&] {
        return cluster.interruptions().size() == known || cluster.interruptions().back() != SIGINT;
      },
      (number == SIGQUIT ? 0 : grace_seconds) + kEndingSeconds);
  log(LogLevel::kWarning,
      "the job was stopped by a signal ({}); the same command goes on from its last checkpoint, if "
      "it has one",
      strsignal(number));
  return number == SIGTERM ? kExitRestartable : 128 + number;
}

// A process that lost a peer may exit before the one that caused it has said why.
Failure wind_up(LocalCluster& cluster) {
  const auto is_left_alone = [&] { return cluster.interruptions().empty(); };
  cluster.wait_while(is_left_alone, kLastWordsSeconds);
  cluster.wait_while([&] { return is_left_alone() && Failure(cluster).is_unexplained(); },
                     kEndingSeconds);
  Failure failure(cluster);
  cluster.signal_all(SIGTERM);
  cluster.signal_all(SIGCONT);
  cluster.wait_while([] { return true; }, kEndingSeconds);
  return failure;
}

proto::Ending ending_of(proto::Ending::Kind kind, int exit_code, const std::string& cause) {
  proto::Ending ending;
  ending.set_kind(kind);
  ending.set_exit_code(exit_code);
  ending.set_cause(cause);
  return ending;
}

class Launcher {
 public:
  explicit Launcher(const LaunchOptions& options)
      : options_(options), cluster_(options), share_(options.cluster) {}

  int run() try {
    if (options_.cluster.master.empty()) {
      layout_ = share_.layout(wait_limit_);
    } else {
      rendezvous_.emplace(options_.cluster.master, share_.offer(), "machine", wait_limit_);
    }
    for (;; ++restarts_) {
      const proto::Ending ending = rendezvous_ ? run_round(*rendezvous_) : run_processes();
      if (ending.kind() == ending.DONE) return kExitDone;
      if (ending.kind() == ending.ERRED) return ending.exit_code();
      if (!may_restart()) {
        log(LogLevel::kError, "the job is not restarted, since --max-restarts is {}",
            options_.recovery.max_restarts);
        return ending.exit_code();
      }
      log(LogLevel::kWarning, "restarting the job ({} of {})", restarts_ + 1,
          options_.recovery.max_restarts);
    }
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kCancelled) throw;
    return stop_on_request(cluster_, is_training_ ? options_.recovery.grace_seconds : 0);
  }

 private:
  bool may_restart() const { return restarts_ < options_.recovery.max_restarts; }

  void check_for_signals() {
    cluster_.catch_up();
    if (!cluster_.interruptions().empty()) fail(ErrorCode::kCancelled, "stopped by a signal");
  }

  // Returns how the whole job ended.
  proto::Ending run_round(Rendezvous& rendezvous) {
    proto::Ending own;
    try {
      layout_ = rendezvous.join(restarts_);
      restarts_ = rendezvous.restarts();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kPeerLost || cluster_.members().empty()) throw;
      log(LogLevel::kError, "{}", error.what());
      return ending_of(proto::Ending::CRASHED, kExitRestartable, error.what());
    }
    try {
      own = run_processes();
    } catch (const Error& error) {
      // The other machines should not wait for this one to come back.
      if (error.code() != ErrorCode::kCancelled)
        rendezvous.settle(ending_of(proto::Ending::ERRED, exit_code_for(error), error.what()));
      throw;
    }
    own.set_restarts(restarts_);
    proto::Ending whole = rendezvous.settle(own);
    restarts_ = std::clamp(whole.restarts(), restarts_,
                           std::max(restarts_, options_.recovery.max_restarts));
    const bool is_news = whole.kind() != whole.DONE && whole.rank() != rendezvous.rank() &&
                         (whole.kind() > own.kind() || whole.kind() >= whole.ERRED);
    if (is_news || own.kind() == own.FOLLOWED)
      log(LogLevel::kError, "{}", printable(whole.cause()));
    return whole;
  }

  proto::Ending run_processes() {
    const bool is_first_start = cluster_.members().empty();
    cluster_.start_all(layout_, restarts_);
    if (is_first_start || rendezvous_) announce();
    is_training_ = true;
    bool is_halted = false;
    do {
      cluster_.wait_while(
          [&] {
            is_halted = rendezvous_ && rendezvous_->must_halt();
            return cluster_.interruptions().empty() && !is_halted &&
                   !Failure(cluster_).has_happened();
          },
          HUGE_VAL);
      check_for_signals();
      if (!is_halted && !Failure(cluster_).has_happened()) return {};
    } while (!is_halted && restart_lone_trainer());

    is_training_ = false;
    const Failure failure = wind_up(cluster_);
    proto::Ending ending = failure.has_happened() ? failure.ending()
                                                  : ending_of(proto::Ending::HALTED,
                                                              kExitRestartable, "it was halted");
    // The master may know why a peer was lost.
    if (failure.has_happened() && !(rendezvous_ && ending.kind() == ending.FOLLOWED))
      failure.report();
    check_for_signals();
    return ending;
  }

  void announce() const {
    const auto count_of = [&](const Layout::Role& role) {
      return layout_.is_all_here()
                 ? std::to_string(role.own.size())
                 : fmt::format("{} of {}", role.own.size(), role.endpoints.size());
    };
    log(LogLevel::kInfo, "{}started the servers ({}) and trainers ({}); their logs are in {}",
        rendezvous_ ? fmt::format("machine {} ", rendezvous_->rank()) : "",
        count_of(layout_.servers), count_of(layout_.trainers), printable(options_.cluster.log_dir));
    log(LogLevel::kInfo, "to watch the job: flotilla status --servers {}",
        join(layout_.servers.endpoints, ","));
  }

  bool restart_lone_trainer() {
    // Servers that cannot take a trainer back exit at once.
    const auto is_alone = [&] {
      return options_.rejoin && may_restart() && Failure(cluster_).lone_trainer() != nullptr;
    };
    cluster_.wait_while(is_alone, kServersVerdictSeconds);
    const Failure failure(cluster_);
    const Member* trainer = failure.lone_trainer();
    if (trainer == nullptr || !is_alone()) return false;
    failure.report();
    log(LogLevel::kWarning, "restarting {} alone ({} of {})", trainer->name(), ++restarts_,
        options_.recovery.max_restarts);
    cluster_.start(*trainer, restarts_);
    return true;
  }

  const LaunchOptions& options_;
  LocalCluster cluster_;
  MachineShare share_;
  const WaitLimit wait_limit_{options_.timeout_seconds, [this] { check_for_signals(); }};
  std::optional<Rendezvous> rendezvous_;
  Layout layout_;
  int restarts_ = 0;
  bool is_training_ = false;
};

}  // namespace

int launch(const LaunchOptions& options) { return Launcher(options).run(); }

}  // namespace flotilla

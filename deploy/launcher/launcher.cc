// When to start a job's processes again, and when to give up.
#include "flotilla/deploy/launcher/launcher.h"

#include <cmath>
#include <csignal>
#include <cstring>

#include "flotilla/deploy/exit_code.h"
#include "flotilla/deploy/launcher/failure.h"
#include "flotilla/runtime/fail.h"
#include "flotilla/runtime/log.h"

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

}  // namespace

int launch(const LaunchOptions& options) {
  const int most_restarts = options.recovery.max_restarts;
  LocalCluster cluster(options);
  cluster.start_all(0);
  log(LogLevel::kInfo, "started the servers ({}) and trainers ({}); their logs are in {}",
      options.server_num, options.worker_num, printable(options.log_dir));
  for (int restarts = 1;; ++restarts) {
    cluster.wait_while(
        [&] { return cluster.interruptions().empty() && !Failure(cluster).has_happened(); },
        HUGE_VAL);
    if (!cluster.interruptions().empty())
      return stop_on_request(cluster, options.recovery.grace_seconds);
    if (!Failure(cluster).has_happened()) return kExitDone;

    // Servers that cannot take a trainer back exit at once.
    const auto is_alone = [&] {
      return options.rejoin && restarts <= most_restarts &&
             Failure(cluster).lone_trainer() != nullptr;
    };
    cluster.wait_while(is_alone, kServersVerdictSeconds);
    const Failure first(cluster);
    if (const Member* trainer = first.lone_trainer(); trainer != nullptr && is_alone()) {
      first.report();
      log(LogLevel::kWarning, "restarting {} alone ({} of {})", trainer->name(), restarts,
          most_restarts);
      cluster.start(*trainer, restarts);
      continue;
    }
    const Failure failure = wind_up(cluster);
    failure.report();
    if (!cluster.interruptions().empty()) return stop_on_request(cluster, 0);
    if (!failure.is_worth_a_restart()) return failure.exit_code();
    if (restarts > most_restarts) {
      log(LogLevel::kError, "the job is not restarted, since --max-restarts is {}", most_restarts);
      return failure.exit_code();
    }
    log(LogLevel::kWarning, "restarting the job ({} of {})", restarts, most_restarts);
    cluster.start_all(restarts);
  }
}

}  // namespace flotilla

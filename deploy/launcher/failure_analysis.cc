#include "flotilla/deploy/launcher/failure_analysis.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <set>

#include "flotilla/deploy/launcher/exit_code.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/base/text.h"

namespace flotilla {
namespace {

constexpr int kLinesShown = 5;
constexpr size_t kMostCausesShown = 3;

// Returns whether the process was killed from outside. A wrapper script reports that by exiting
// with 128 plus the number of the signal.
bool was_killed(int status) {
  const int number = WIFEXITED(status) ? WEXITSTATUS(status) - 128 : WTERMSIG(status);
  return number == SIGKILL || number == SIGTERM;
}

std::string last_lines(const File& log_file, int count) {
  std::string tail(std::min<uint64_t>(log_file.size(), 4096), '\0');
  log_file.read_at(log_file.size() - tail.size(), std::as_writable_bytes(std::span(tail)));
  auto start = tail.end();
  for (int line_ends = 0; start != tail.begin(); --start) {
    if (start[-1] == '\n' && ++line_ends > count) break;
  }
  return {start, tail.end()};
}

}  // namespace

bool exited_with(int status, int code) { return WIFEXITED(status) && WEXITSTATUS(status) == code; }

bool has_crashed(int status) {
  return was_killed(status) || (WIFSIGNALED(status) && WTERMSIG(status) != SIGABRT);
}

std::string how_it_ended(int status) {
  if (WIFSIGNALED(status) && !has_crashed(status))
    return "aborted, as on an uncaught exception, which is not retried";
  return WIFEXITED(status) ? fmt::format("exited with status {}", WEXITSTATUS(status))
                           : fmt::format("was ended by a signal ({})", strsignal(WTERMSIG(status)));
}

FailureAnalysis::FailureAnalysis(const LocalCluster& cluster) {
  for (const JobProcess& process : cluster.processes()) {
    if (process.is_excused) continue;
    const std::optional<int> status = process.child->status();
    if (!status) {
      if (process.child->is_stopped()) suspended_ = &process;
      continue;
    }
    if (exited_with(*status, kExitDone)) continue;
    (exited_with(*status, kExitRestartable) ? lost_peer_exits_ : causes_)
        .push_back({&process, *status});
  }
  // A crash is the likelier cause. No process crashes because it has lost a peer, but a user's
  // program may then exit with any code.
  std::ranges::stable_partition(causes_, has_crashed, &Exit::status);
}

proto::RoundResult FailureAnalysis::round_result() const {
  const auto [process, status] = main_exit();
  const std::string last_line = printable(trim(last_lines(process->log, 1)));
  proto::RoundResult result;
  result.set_exit_code(was_killed(status)  ? kExitRestartable
                       : WIFEXITED(status) ? WEXITSTATUS(status)
                                           : kExitFailed);
  if (causes_.empty()) {
    result.set_kind(suspended_ == nullptr ? result.LOST_PEER : result.CRASHED);
    result.set_cause(suspended_ == nullptr ? last_line : suspended_->name() + " was suspended");
  } else {
    result.set_kind(has_crashed(status) ? result.CRASHED : result.FAILED);
    result.set_cause(fmt::format("{} {}{}", process->name(), how_it_ended(status),
                                 has_crashed(status) || last_line.empty() ? "" : ": " + last_line));
  }
  return result;
}

void FailureAnalysis::report() const {
  if (causes_.empty() && suspended_ != nullptr) {
    log(LogLevel::kError, "{} was suspended, and the others gave up on it; its log is {}",
        suspended_->name(), printable(suspended_->log.path().native()));
    return;
  }
  const auto [process, status] = main_exit();
  if (causes_.empty()) {
    // All of these processes say the same, and the cause need not be among them.
    const bool was_forwarded = std::ranges::any_of(
        lost_peer_exits_, [](const Exit& exit) { return exit.process->has_forwarded_output(); });
    log(LogLevel::kError, "the job lost a peer or was pre-empted{}",
        was_forwarded ? "" : ": " + printable(trim(last_lines(process->log, 1))));
    return;
  }
  const bool is_quoted = !process->has_forwarded_output() && !was_killed(status);
  log(LogLevel::kError, "{} {}; its log is {}{}", process->name(), how_it_ended(status),
      printable(process->log.path().native()), is_quoted ? ", which ends:" : "");
  if (is_quoted) write_to_standard_error(last_lines(process->log, kLinesShown));
  if (!has_crashed(status)) report_other_causes();
}

// A program may exit with the same code for its own error and for a lost peer, which hides the
// process that failed first. So the distinct last lines of the other processes are logged too.
void FailureAnalysis::report_other_causes() const {
  std::set<std::string> shown;
  for (const auto& [process, status] : causes_) {
    const std::string line(trim(last_lines(process->log, 1)));
    if (!shown.insert(line).second || process == main_exit().process) continue;
    if (shown.size() > kMostCausesShown) return;
    if (!line.empty() && !process->has_forwarded_output())
      log(LogLevel::kError, "{} failed too: {}", process->name(), printable(line));
  }
}

}  // namespace flotilla

#include "flotilla/deploy/launcher/failure.h"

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

bool exited_with(int status, int code) { return WIFEXITED(status) && WEXITSTATUS(status) == code; }

// From outside. A wrapper script reports that as 128 plus the signal.
bool was_killed(int status) {
  const int number = WIFEXITED(status) ? WEXITSTATUS(status) - 128 : WTERMSIG(status);
  return number == SIGKILL || number == SIGTERM;
}

// An abort is an exception that nothing caught, which would only come again.
bool has_crashed(int status) {
  return was_killed(status) || (WIFSIGNALED(status) && WTERMSIG(status) != SIGABRT);
}

std::string how_it_ended(int status) {
  if (WIFSIGNALED(status) && !has_crashed(status))
    return "aborted, as on an uncaught exception, which is not retried";
  return WIFEXITED(status) ? fmt::format("exited with status {}", WEXITSTATUS(status))
                           : fmt::format("was ended by a signal ({})", strsignal(WTERMSIG(status)));
}

std::string last_lines(const File& log_file, int count) {
  std::string tail(std::min<uint64_t>(log_file.size(), 4096), '\0');
  log_file.read_at(log_file.size() - tail.size(), std::as_writable_bytes(std::span(tail)));
  auto start = tail.end();
  for (int endings = 0; start != tail.begin(); --start) {
    if (start[-1] == '\n' && ++endings > count) break;
  }
  return {start, tail.end()};
}

}  // namespace

Failure::Failure(const LocalCluster& cluster) {
  for (const Member& member : cluster.members()) {
    const std::optional<int> status = member.process->status();
    if (!status) {
      if (member.process->is_stopped()) frozen_ = &member;
      continue;
    }
    has_all_servers_ = has_all_servers_ && !member.is_server;
    if (exited_with(*status, kExitDone)) continue;
    (exited_with(*status, kExitRestartable) ? followers_ : causes_).push_back({&member, *status});
  }
  // No process crashes because it has lost a peer, but a program may then exit as it likes.
  std::ranges::stable_partition(causes_, has_crashed, &Exit::status);
}

const Member* Failure::lone_trainer() const {
  const bool is_alone = has_all_servers_ && followers_.empty() && !causes_.empty() &&
                        std::ranges::all_of(causes_, has_crashed, &Exit::status);
  return is_alone ? causes_.front().member : nullptr;
}

proto::Ending Failure::ending() const {
  const auto [member, status] = first();
  const std::string last_line = printable(trim(last_lines(member->log, 1)));
  proto::Ending ending;
  ending.set_exit_code(was_killed(status)  ? kExitRestartable
                       : WIFEXITED(status) ? WEXITSTATUS(status)
                                           : kExitFailed);
  if (causes_.empty()) {
    ending.set_kind(frozen_ == nullptr ? ending.FOLLOWED : ending.CRASHED);
    ending.set_cause(frozen_ == nullptr ? last_line : frozen_->name() + " was suspended");
  } else {
    ending.set_kind(has_crashed(status) ? ending.CRASHED : ending.ERRED);
    ending.set_cause(fmt::format("{} {}{}", member->name(), how_it_ended(status),
                                 has_crashed(status) || last_line.empty() ? "" : ": " + last_line));
  }
  return ending;
}

void Failure::report() const {
  if (causes_.empty() && frozen_ != nullptr) {
    log(LogLevel::kError, "{} was suspended, and the others gave up on it; its log is {}",
        frozen_->name(), printable(frozen_->log.path().native()));
    return;
  }
  const auto [member, status] = first();
  if (causes_.empty()) {
    // All say the same, and none of them need be the cause.
    const bool was_shown = std::ranges::any_of(
        followers_, [](const Exit& one) { return LocalCluster::is_shown(*one.member); });
    log(LogLevel::kError, "the job lost a peer or was pre-empted{}",
        was_shown ? "" : ": " + printable(trim(last_lines(member->log, 1))));
    return;
  }
  const bool is_quoted = !LocalCluster::is_shown(*member) && !was_killed(status);
  log(LogLevel::kError, "{} {}; its log is {}{}", member->name(), how_it_ended(status),
      printable(member->log.path().native()), is_quoted ? ", which ends:" : "");
  if (is_quoted) fmt::print(stderr, "{}", last_lines(member->log, kLinesShown));
  if (!has_crashed(status)) report_other_causes();
}

// A program that exits alike for its own fault and for a lost peer hides which came first.
void Failure::report_other_causes() const {
  std::set<std::string> shown;
  for (const auto& [member, status] : causes_) {
    const std::string line(trim(last_lines(member->log, 1)));
    if (!shown.insert(line).second || member == first().member) continue;
    if (shown.size() > kMostCausesShown) return;
    if (!line.empty() && !LocalCluster::is_shown(*member))
      log(LogLevel::kError, "{} failed too: {}", member->name(), printable(line));
  }
}

}  // namespace flotilla

#include "flotilla/deploy/launcher/member_replacer.h"

#include <algorithm>
#include <csignal>

#include "flotilla/deploy/launcher/exit_code.h"
#include "flotilla/deploy/launcher/failure_analysis.h"
#include "flotilla/pserver/membership/member_file.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla {
namespace {

// Every member learns of the job's end within this time, unless it is frozen.
constexpr double kSecondsToLearnOfEnd = 1;

MemberState state_of(const JobProcess& process) { return announced_state(process.member_file); }

bool can_be_replaced(MemberState state) {
  return state == MemberState::kReplaceable || state == MemberState::kAwaited;
}

const char* note_on_output(const JobProcess& absent) {
  return absent.has_forwarded_output() ? "; the other trainers' logs show the job's progress" : "";
}

}  // namespace

void MemberReplacer::poll() {
  std::deque<JobProcess>& processes = cluster_.processes();
  for (const JobProcess& process : processes) {
    if (!done_at_ && process.child->status() && state_of(process) == MemberState::kJobDone)
      done_at_ = clock_.seconds();
  }
  for (JobProcess& process : processes) {
    const std::optional<int> status = process.child->status();
    if (status && !process.is_excused) handle_end(process, *status);
    watch_for_suspension(process);
  }
  if (done_at_) {
    end_latecomers();
  } else if (std::ranges::all_of(processes,
                                 [](const auto& one) { return one.child->status().has_value(); })) {
    // No process is left here that could say how the job ends.
    for (JobProcess& process : processes) process.is_excused = false;
  }
}

void MemberReplacer::handle_end(JobProcess& process, int status) {
  if (!has_crashed(status) && !exited_with(status, kExitRestartable)) return;
  const MemberState state = state_of(process);
  if (done_at_) {
    process.is_excused = state != MemberState::kFinished;
    return;
  }
  if (state == MemberState::kAwaited && most_attempts_ == 0) return;
  if (can_be_replaced(state)) {
    can_replace_role_.at(process.is_server ? 1 : 0) = true;
    attempts_[&process] = 0;
  } else if (state != MemberState::kUnknown || !has_crashed(status) ||
             !is_role_replaceable(process)) {
    return;
  }
  if (most_attempts_ == 0) return go_on_without(process, status);
  if (++attempts_[&process] > most_attempts_) return;
  log(LogLevel::kWarning, "{} {}, and is replaced", process.name(), how_it_ended(status));
  cluster_.start(process, restarts_);
}

// Unless another launcher may have trainers, the job would only wait in vain without its last one.
void MemberReplacer::go_on_without(JobProcess& process, int status) {
  const auto is_live_trainer = [](const JobProcess& other) {
    return !other.is_server && !other.child->status();
  };
  if (has_every_trainer_ && std::ranges::none_of(cluster_.processes(), is_live_trainer)) return;
  log(LogLevel::kWarning, "{} {}, and is not replaced{}", process.name(), how_it_ended(status),
      note_on_output(process));
  process.is_excused = true;
}

bool MemberReplacer::is_role_replaceable(const JobProcess& process) {
  return can_replace_role_.at(process.is_server ? 1 : 0) ||
         std::ranges::any_of(cluster_.processes(), [&](const JobProcess& other) {
           return other.is_server == process.is_server && can_be_replaced(state_of(other));
         });
}

void MemberReplacer::watch_for_suspension(const JobProcess& process) {
  if (process.child->status() || !process.child->is_stopped() ||
      state_of(process) != MemberState::kReplaceable) {
    suspended_since_.erase(&process);
    return;
  }
  const double now = clock_.seconds();
  const auto [since, is_new] = suspended_since_.try_emplace(&process, now);
  if (is_new) log(LogLevel::kWarning, "{} is suspended{}", process.name(), note_on_output(process));
  if (now - since->second > timeout_seconds_) process.child->signal(SIGKILL);
}

// A replacement that came too late would wait for the job until its timeout.
void MemberReplacer::end_latecomers() {
  if (clock_.seconds() < done_at_.value_or(0) + kSecondsToLearnOfEnd) return;
  for (const JobProcess& process : cluster_.processes()) {
    if (process.child->status()) continue;
    const MemberState state = state_of(process);
    if (state != MemberState::kJobDone && state != MemberState::kFinished)
      process.child->signal(SIGKILL);
  }
}

bool MemberReplacer::has_member() const {
  return std::ranges::any_of(cluster_.processes(), [](const JobProcess& process) {
    return state_of(process) != MemberState::kUnknown;
  });
}

}  // namespace flotilla

// How a launcher learns what the end of one of its processes means for a job with views. It names a
// file in each process's environment, and the process writes its state there.
#pragma once

#include <filesystem>
#include <fstream>

#include "flotilla/runtime/base/environment.h"

namespace flotilla {

inline constexpr const char* kMemberFileVariable = "FLOTILLA_MEMBER_FILE";

// The file holds one of these characters.
enum class MemberState : char {
  kUnknown = '?',      // It has not joined, or the job has failed.
  kNeeded = 'n',       // It has joined, and the job cannot do without it.
  kReplaceable = 'r',  // The job can go on without it, or while it is replaced.
  kAwaited = 'a',      // The job can go on only if it is replaced.
  kFinished = 'f',     // It has done its part, and the job may go on.
  kJobDone = 'd',
};

// It does nothing if no file is named. A failure costs only a restart, so it is not an error.
inline void announce(MemberState state) {
  const std::optional<std::string> path = environment(kMemberFileVariable);
  if (!path) return;
  // The file is never emptied, so a reader always finds a state.
  std::ofstream(*path, std::ios::app).close();
  std::fstream(*path, std::ios::in | std::ios::out) << static_cast<char>(state);
}

inline MemberState announced_state(const std::filesystem::path& path) {
  char state = static_cast<char>(MemberState::kUnknown);
  std::ifstream(path) >> state;
  return static_cast<MemberState>(state);
}

}  // namespace flotilla

#pragma once

#include "flotilla/runtime/error.h"

namespace flotilla {

inline constexpr int kExitDone = 0;
inline constexpr int kExitFailed = 1;
inline constexpr int kExitUsage = 2;
inline constexpr int kExitRestartable = 75;  // A peer was lost, or the job was pre-empted.

inline int exit_code_for(const Error& error) {
  if (error.code() == ErrorCode::kConfiguration) return kExitUsage;
  return error.code() == ErrorCode::kPeerLost ? kExitRestartable : kExitFailed;
}

}  // namespace flotilla

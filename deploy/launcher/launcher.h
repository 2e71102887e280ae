#pragma once

#include "flotilla/deploy/launcher/launch_options.h"

namespace flotilla {

// How many times the launcher has restarted the job or one of its trainers.
inline constexpr const char* kRestartsVariable = "FLOTILLA_RESTARTS";

// Runs the command as this machine's servers and trainers of one job, and returns the exit code.
// Each process has a log; trainer 0's output is also passed on. After a crash or a lost peer it
// starts them again. Call it before any thread is started, since it takes over the signals.
int launch(const LaunchOptions& options);

}  // namespace flotilla

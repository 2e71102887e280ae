#pragma once

#include "flotilla/deploy/launcher/launch_options.h"

namespace flotilla {

// Runs the command as this machine's servers and trainers of one job, and returns the exit code.
// Each process has a log; trainer 0's output is also passed on. After a crash or a lost peer it
// starts them again. Call it before any thread is started, since it takes over the signals.
int launch(const LaunchOptions& options);

}  // namespace flotilla

// What the command does for the sake of whatever has started it.
#pragma once

#include <string_view>

namespace flotilla {

// Makes a closed standard stream harmless. Call it before any file is opened.
void guard_standard_streams();

// Writes to standard error, and drops what that does not take.
void print_notice(std::string_view text);

// Returns the exit code that this process's scheduler understands as meant. Kubeflow's ExitCode
// policy restarts a pod only for a code from 128 up.
int exit_code_for_scheduler(int code);

}  // namespace flotilla

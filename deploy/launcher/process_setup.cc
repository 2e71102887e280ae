#include "flotilla/deploy/launcher/process_setup.h"

#include <csignal>

#include "flotilla/deploy/launcher/exit_code.h"
#include "flotilla/fleet/rendezvous/layout.h"
#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/os/file.h"

namespace flotilla {
namespace {

// Kubeflow's operator sets Paddle's variables in each pod. A pod of an indexed Job has its index
// too, and a launcher's own processes report to that launcher.
bool is_started_by_kubeflow() {
  return environment("KUBERNETES_SERVICE_HOST") && environment("PADDLE_JOB_ID") &&
         environment("PADDLE_NNODES") && !environment("JOB_COMPLETION_INDEX") &&
         !environment(kRestartsVariable);
}

}  // namespace

void guard_standard_streams() { reserve_standard_descriptors(); }

void print_notice(std::string_view text) { write_to_standard_error(text); }

int exit_code_for_scheduler(int code) {
  return code == kExitRestartable && is_started_by_kubeflow() ? 128 + SIGTERM : code;
}

}  // namespace flotilla

#include "flotilla/deploy/launcher/signal_watcher.h"

#include <unistd.h>

#include <cstring>

#include "flotilla/deploy/launcher/exit_code.h"
#include "flotilla/deploy/launcher/process_setup.h"
#include "flotilla/runtime/base/awake_clock.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla {
namespace {

// A process that is waiting ends by itself when the grace runs out, and tells its peers why.
constexpr double kSpareSeconds = 2;

}  // namespace

SignalWatcher::SignalWatcher(double grace_seconds) : grace_seconds_(grace_seconds) {
  sigemptyset(&signals_);
  sigaddset(&signals_, SIGTERM);
  struct sigaction inherited = {};
  sigaction(SIGINT, nullptr, &inherited);
  if (inherited.sa_handler != SIG_IGN) sigaddset(&signals_, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  watcher_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
}

std::optional<int> SignalWatcher::exit_code() const {
  if (received_ == 0) return std::nullopt;
  return received_ == SIGTERM ? kExitRestartable : 128 + received_;
}

// A scheduler and a launcher may each send SIGTERM, so only a Ctrl-C cuts the grace period short.
void SignalWatcher::watch(const std::stop_token& stop) {
  std::optional<AwakeClock> since_signal;
  while (!stop.stop_requested()) {
    const timespec period = {0, 20'000'000};
    const int number = sigtimedwait(&signals_, nullptr, &period);
    bool is_over = since_signal &&
                   (number == SIGINT || since_signal->seconds() > grace_seconds_ + kSpareSeconds);
    if (number > 0 && !since_signal) {
      received_ = number;
      since_signal.emplace();
      is_over = !has_work_;
      if (!is_over) log(LogLevel::kInfo, "asked to stop");
      stop_source_.request_stop();
    }
    if (!is_over) continue;
    log(LogLevel::kError, "stopped by a signal, with no new checkpoint: {}", strsignal(received_));
    _exit(exit_code_for_scheduler(exit_code().value_or(kExitRestartable)));
  }
}

}  // namespace flotilla

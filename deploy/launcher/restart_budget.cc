#include "flotilla/deploy/launcher/restart_budget.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "flotilla/pserver/checkpoint/progress_file.h"

namespace flotilla {

RestartBudget::RestartBudget(int limit, const std::filesystem::path& folder)
    : limit_(limit),
      progress_file_(absolute(folder / fmt::format(".progress-{:08x}", std::random_device()()))) {}

RestartBudget::~RestartBudget() { note_progress(); }

void RestartBudget::note_progress() {
  std::error_code ignored;
  if (!std::filesystem::remove(progress_file_, ignored)) return;
  forgiven_ = restarts_;
  announce_checkpoint();
}

void RestartBudget::catch_up(int restarts, int forgiven) {
  restarts_ = std::max(restarts_, restarts);
  forgiven_ = std::clamp(forgiven, forgiven_, restarts_);
}

std::string RestartBudget::spend() {
  ++restarts_;
  return fmt::format("{} of {}", restarts_ - forgiven_, limit_);
}

}  // namespace flotilla

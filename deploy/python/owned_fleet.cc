#include "flotilla/deploy/python/owned_fleet.h"

#include <atomic>
#include <csignal>

namespace flotilla::python {
namespace {

std::atomic<Fleet*> preempted_fleet = nullptr;

// A forked child, such as a worker of multiprocessing, must still be ended by the signal.
void preempt_on_termination(int number) {
  if (Fleet* fleet = preempted_fleet; fleet != nullptr && !is_fork_with_connections()) {
    fleet->preempt();
    return;
  }
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

OwnedFleet::~OwnedFleet() {
  end_preempting();
  // In a forked child, the Fleet's destructor would end the parent's job.
  if (is_fork_with_connections())
    std::ignore = new (std::nothrow) std::shared_ptr(std::move(fleet_));
}

void OwnedFleet::begin_preempting() {
  if (is_slice_ || PyOS_getsig(SIGTERM) != SIG_DFL) return;
  note_connections();
  preempted_fleet = fleet_.get();
  std::signal(SIGTERM, preempt_on_termination);
}

void OwnedFleet::end_preempting() {
  Fleet* own = fleet_.get();
  if (!preempted_fleet.compare_exchange_strong(own, nullptr)) return;
  if (PyOS_getsig(SIGTERM) == preempt_on_termination) std::signal(SIGTERM, SIG_DFL);
}

}  // namespace flotilla::python

#include "flotilla/deploy/python/blocking.h"

#include <pthread.h>

#include <atomic>
#include <csignal>
#include <thread>

namespace flotilla::python {
namespace {

std::atomic<CancellationGuard*> interrupted_call = nullptr;
std::atomic<int> running_handlers = 0;
struct sigaction pythons_action = {};
thread_local bool handles_interrupts = false;

std::atomic<bool> has_connections = false;
std::atomic<bool> is_such_a_fork = false;

// It may run on any thread. Python's handler goes first, so that the cancelled call finds its mark.
void cancel_on_interrupt(int number, siginfo_t* info, void* context) {
  ++running_handlers;
  // Some packages, such as Polars, put a handler of the longer kind in front of Python's.
  if ((pythons_action.sa_flags & SA_SIGINFO) != 0) {
    pythons_action.sa_sigaction(number, info, context);
  } else {
    pythons_action.sa_handler(number);
  }
  if (CancellationGuard* call = interrupted_call) call->cancel();
  --running_handlers;
}

bool would_raise_keyboard_interrupt() {
  const nb::module_ signals = nb::module_::import_("_signal");
  if (!signals.attr("getsignal")(SIGINT).is(signals.attr("default_int_handler"))) return false;
  const nb::object main = nb::module_::import_("threading").attr("main_thread")();
  return nb::cast<unsigned long>(main.attr("ident")) == PyThread_get_thread_ident();
}

}  // namespace

InterruptGuard::InterruptGuard() {
  if (handles_interrupts || !would_raise_keyboard_interrupt()) return;
  sigaction(SIGINT, nullptr, &pythons_action);
  const auto pythons = pythons_action.sa_handler;
  if (pythons == SIG_DFL || pythons == SIG_IGN) return;
  is_installed_ = handles_interrupts = true;
  interrupted_call = &cancellation_;
  struct sigaction own = pythons_action;
  own.sa_sigaction = cancel_on_interrupt;
  own.sa_flags |= SA_SIGINFO;
  sigaction(SIGINT, &own, nullptr);
}

InterruptGuard::~InterruptGuard() {
  if (!is_installed_) return;
  // A callback may have set another handler meanwhile.
  struct sigaction replaced = {};
  sigaction(SIGINT, &pythons_action, &replaced);
  if (replaced.sa_sigaction != cancel_on_interrupt) sigaction(SIGINT, &replaced, nullptr);
  interrupted_call = nullptr;
  while (running_handlers != 0) std::this_thread::yield();
  handles_interrupts = false;
}

void note_connections() {
  if (!has_connections.exchange(true))
    pthread_atfork(nullptr, nullptr, [] { is_such_a_fork = true; });
}

bool is_fork_with_connections() { return is_such_a_fork; }

}  // namespace flotilla::python

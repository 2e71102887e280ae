// Runs calls that compute or wait without the GIL, and lets Ctrl-C end them.
//
// They must stay on the calling thread, which has the default programs and scope. Python cannot run
// a signal's handler meanwhile, so one of ours stands in front of Python's and cancels the call.
#pragma once

#include "flotilla/deploy/python/bindings.h"

namespace flotilla::python {

// While it lives on the main thread, SIGINT cancels that thread's call. It leaves a program that
// has a handler of its own alone. Make it with the GIL held.
class InterruptGuard {
 public:
  InterruptGuard();
  InterruptGuard(const InterruptGuard&) = delete;
  InterruptGuard& operator=(const InterruptGuard&) = delete;
  ~InterruptGuard();

 private:
  CancellationGuard cancellation_;
  bool is_installed_ = false;
};

// Says that this process has connections, which a forked copy of it must not use.
void note_connections();
bool is_fork_with_connections();

// Runs a call that uses no connection, which a forked process may do too.
template <typename Call>
auto computing(const Call& call) {
  const InterruptGuard guard;
  try {
    const nb::gil_scoped_release released;
    return call();
  } catch (const Error&) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    throw;
  }
}

// Runs a call that may use a job's connections.
template <typename Call>
auto blocking(const Call& call) {
  if (is_fork_with_connections()) {
    throw Error(ErrorCode::kFailedPrecondition,
                "this process was forked from one of a job, and cannot use its connections; start "
                "it with multiprocessing's \"spawn\" method");
  }
  return computing(call);
}

// Makes a blocking method out of a member function whose arguments need no GIL.
template <typename Class, typename Result, typename... Args>
auto blocking_method(Result (Class::*method)(Args...)) {
  return [method](Class& self, Args... args) {
    return blocking([&] { return (self.*method)(args...); });
  };
}

}  // namespace flotilla::python

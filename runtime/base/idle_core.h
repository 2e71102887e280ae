// Lets work that can wait, such as reading ahead, start when a step leaves a core idle.
#pragma once

#include <functional>
#include <utility>

namespace flotilla {

// Registers a callback for the thread that makes it, for as long as it lives. If listeners are
// nested, only the innermost is called. Destroy it on the thread that made it.
class IdleCoreListener {
 public:
  explicit IdleCoreListener(std::function<void()> on_idle)
      : on_idle_(std::move(on_idle)), outer_(std::exchange(current(), this)) {}
  IdleCoreListener(const IdleCoreListener&) = delete;
  IdleCoreListener& operator=(const IdleCoreListener&) = delete;
  ~IdleCoreListener() { current() = outer_; }

  // Calls this thread's listener, if it has one. A step calls this when it is about to wait, or to
  // use fewer cores than it has.
  static void notify() {
    if (current() != nullptr) current()->on_idle_();
  }

 private:
  static IdleCoreListener*& current() {
    thread_local IdleCoreListener* innermost = nullptr;
    return innermost;
  }

  std::function<void()> on_idle_;
  IdleCoreListener* outer_;
};

}  // namespace flotilla

// Lets work that can wait, such as reading ahead, start when a step leaves a core idle.
#pragma once

#include <functional>
#include <utility>

namespace flotilla {

// While it lives, `offer` on the same thread calls `wake`.
class SpareCoreUse {
 public:
  explicit SpareCoreUse(std::function<void()> wake)
      : wake_(std::move(wake)), outer_(std::exchange(current(), this)) {}
  SpareCoreUse(const SpareCoreUse&) = delete;
  SpareCoreUse& operator=(const SpareCoreUse&) = delete;
  ~SpareCoreUse() { current() = outer_; }

  static void offer() {
    if (current() != nullptr) current()->wake_();
  }

 private:
  static SpareCoreUse*& current() {
    thread_local SpareCoreUse* innermost = nullptr;
    return innermost;
  }

  std::function<void()> wake_;
  SpareCoreUse* outer_;
};

}  // namespace flotilla

#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace flotilla {

// Threads that are kept between steps. The caller is member 0.
class ThreadTeam {
 public:
  explicit ThreadTeam(int size);

  // work(i) on each member i below `count`. It waits for all, and rethrows the lowest one's
  // exception.
  void run(int count, const std::function<void(int)>& work);

 private:
  void serve(int member, const std::stop_token& stop);
  void attempt(int member);

  std::mutex mutex_;
  std::condition_variable_any started_;
  std::condition_variable finished_;
  int64_t round_ = 0;  // These three are guarded by mutex_.
  int count_ = 0;
  int running_ = 0;
  const std::function<void(int)>* work_ = nullptr;
  std::vector<std::exception_ptr> failures_;
  std::vector<std::jthread> threads_;
};

}  // namespace flotilla

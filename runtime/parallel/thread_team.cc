#include "flotilla/runtime/parallel/thread_team.h"

#include <utility>

namespace flotilla {
namespace {

// Calls work(member), and returns what it threw, or null.
std::exception_ptr call_and_catch(const std::function<void(int)>& work, int member) {
  try {
    work(member);
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace

ThreadTeam::ThreadTeam(int size) {
  for (int member = 1; member < size; ++member) {
    threads_.emplace_back(
        [this, member](const std::stop_token& stop) { work_until_stopped(member, stop); });
  }
}

void ThreadTeam::run(int count, const std::function<void(int)>& work) {
  {
    const MutexLock lock(mutex_);
    work_ = &work;
    failures_.assign(count, nullptr);
    count_ = count;
    running_ = count - 1;
    ++round_;
  }
  started_.notify_all();
  std::exception_ptr own_failure = call_and_catch(work, 0);

  const MutexLock lock(mutex_);
  failures_[0] = std::move(own_failure);
  while (running_ != 0) finished_.wait(mutex_);
  for (const std::exception_ptr& failure : failures_) {
    if (failure) std::rethrow_exception(failure);
  }
}

void ThreadTeam::work_until_stopped(int member, const std::stop_token& stop) {
  int64_t last_round = 0;
  const auto has_work = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return round_ != last_round && member < count_;
  };
  const MutexLock lock(mutex_);
  while (started_.wait(mutex_, stop, has_work)) {
    last_round = round_;
    const Work& work = *work_;
    mutex_.unlock();
    std::exception_ptr failure = call_and_catch(work, member);
    mutex_.lock();
    failures_[member] = std::move(failure);
    if (--running_ == 0) finished_.notify_one();
  }
}

}  // namespace flotilla

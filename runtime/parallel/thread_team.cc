#include "flotilla/runtime/parallel/thread_team.h"

namespace flotilla {

ThreadTeam::ThreadTeam(int size) {
  for (int member = 1; member < size; ++member) {
    threads_.emplace_back([this, member](const std::stop_token& stop) { serve(member, stop); });
  }
}

void ThreadTeam::run(int count, const std::function<void(int)>& work) {
  std::unique_lock lock(mutex_);
  work_ = &work;
  failures_.assign(count, nullptr);
  count_ = count;
  running_ = count - 1;
  ++round_;
  lock.unlock();
  started_.notify_all();
  attempt(0);
  lock.lock();
  finished_.wait(lock, [this] { return running_ == 0; });
  for (const std::exception_ptr& failure : failures_) {
    if (failure) std::rethrow_exception(failure);
  }
}

void ThreadTeam::serve(int member, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  for (int64_t done = 0;
       started_.wait(lock, stop, [&] { return round_ != done && member < count_; });) {
    done = round_;
    lock.unlock();
    attempt(member);
    lock.lock();
    if (--running_ == 0) finished_.notify_one();
  }
}

void ThreadTeam::attempt(int member) {
  try {
    (*work_)(member);
  } catch (...) {
    failures_[member] = std::current_exception();
  }
}

}  // namespace flotilla

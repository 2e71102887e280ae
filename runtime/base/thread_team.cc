#include "flotilla/runtime/base/thread_team.h"

#include <sched.h>

#include <algorithm>
#include <chrono>

#include "flotilla/runtime/base/share.h"

namespace flotilla {
namespace {

// Waking a thread takes about this long, and a step's calls follow each other more closely.
constexpr std::chrono::microseconds kSpinTime{50};

template <typename Condition>
void spin_briefly_until(Condition is_met) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (!is_met() && std::chrono::steady_clock::now() < deadline) {
  }
}

}  // namespace

int available_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return std::max(static_cast<int>(std::thread::hardware_concurrency()), 1);
}

ThreadTeam::ThreadTeam(int size) : size_(size) {
  for (int member = 1; member < size; ++member)
    threads_.emplace_back([this](const std::stop_token& stop) { work_until_stopped(stop); });
}

ThreadTeam& ThreadTeam::alone() {
  static ThreadTeam team(1);
  return team;
}

void ThreadTeam::run(int count, const std::function<void(int)>& work) {
  if (count <= 1 || size_ <= 1) {
    for (int task = 0; task < count; ++task) work(task);
    return;
  }
  {
    const MutexLock lock(mutex_);
    work_ = &work;
    failures_.assign(count, nullptr);
    unclaimed_ = unfinished_ = count;
    for (int helper = 1; helper < std::min(count, size_); ++helper) started_.notify_one();
    take_tasks();
  }
  spin_briefly_until([&] { return unfinished_ == 0; });
  const MutexLock lock(mutex_);
  while (unfinished_ != 0) finished_.wait(mutex_);
  for (const std::exception_ptr& failure : failures_) {
    if (failure) std::rethrow_exception(failure);
  }
}

int ThreadTeam::tasks_for(int64_t total, int64_t least) const {
  return static_cast<int>(std::clamp<int64_t>(total / least, 1, size_));
}

void ThreadTeam::run_ranges(int64_t total, int64_t least,
                            const std::function<void(int64_t, int64_t)>& work) {
  const int count = tasks_for(total, least);
  run(count, [&](int task) {
    const Share share{task, count};
    work(share.begin(total), share.end(total));
  });
}

void ThreadTeam::take_tasks() {
  while (unclaimed_ != 0) {
    const int task = static_cast<int>(failures_.size()) - unclaimed_--;
    const std::function<void(int)>& work = *work_;
    std::exception_ptr failure;
    mutex_.unlock();
    try {
      work(task);
    } catch (...) {
      failure = std::current_exception();
    }
    mutex_.lock();
    failures_[task] = std::move(failure);
    if (--unfinished_ == 0) finished_.notify_one();
  }
}

void ThreadTeam::work_until_stopped(const std::stop_token& stop) {
  const auto has_work = [&] { return unclaimed_ != 0; };
  while (true) {
    spin_briefly_until(has_work);
    const MutexLock lock(mutex_);
    if (!started_.wait(mutex_, stop, has_work)) return;
    take_tasks();
  }
}

}  // namespace flotilla

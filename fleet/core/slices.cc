#include "flotilla/fleet/core/slices.h"

#include <absl/cleanup/cleanup.h>

#include <list>

#include "flotilla/fleet/core/hosting.h"
#include "flotilla/pserver/client/local_server.h"
#include "flotilla/pserver/client/slice_links.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/defaults.h"
#include "flotilla/runtime/os/background_thread.h"

namespace flotilla {
namespace {

// A slice begins with the tensors that have been set in the process's scope.
Scope copy_for_slice(const Scope& scope) {
  Scope copy;
  for (const std::string& name : scope.local_names()) {
    const std::shared_ptr<Value> value = ScopeAccess::find(scope, name);
    if (value->tensor.defined()) copy.set(name, value->tensor);
    if (!value->table || value->table->size() == 0) continue;
    fail(ErrorCode::kFailedPrecondition,
         "the table {} has rows, which the slices would not see; set them in each slice",
         quote(name));
  }
  return copy;
}

// Programs that share a scope in the process do so in the slice too.
std::vector<Scope> scopes_for_slice(const std::vector<Scope>& originals) {
  std::vector<Scope> scopes;
  for (const Scope& original : originals) {
    const size_t first = std::ranges::find(originals, original) - originals.begin();
    scopes.push_back(first < scopes.size() ? scopes[first] : copy_for_slice(original));
  }
  return scopes;
}

// One term of one slice. Make it on the process's own thread, and run it on any.
class Slice {
 public:
  Slice(const FleetState& process, SliceTerm slice, ConnectToServers connect,
        std::shared_ptr<Cancellation> cancellation) {
    FleetState& state = FleetState::of(*fleet_);
    state.role = process.role;
    state.role.current_id = slice.slice;
    state.role.worker_num = process.worker->plan().job.trainer_count;
    state.role.worker_endpoints.clear();
    state.originals = process.originals;
    state.checkpoints = process.checkpoints;
    state.cancellation = std::move(cancellation);
    state.member = process.member;
    state.worker = std::make_unique<Worker>(process.worker->plan(), slice.slice,
                                            scopes_for_slice(process.worker->scopes()));
    state.slice_links = std::move(connect);
    state.slice_term = slice.term;
    state.programs = state.worker->programs();
    state.stage = FleetState::Stage::kMinimize;
  }

  void run(const TrainSlice& train) {
    const ProgramGuard programs(main_, startup_);
    const ScopeGuard scope(fleet_->scope());
    FleetState& state = FleetState::of(*fleet_);
    Cancellation::set_for_this_thread(state.cancellation);
    try {
      train(*fleet_);
      if (!state.has_stopped)
        fail(ErrorCode::kFailedPrecondition, "slice {} ended without stop_worker",
             fleet_->worker_index());
    } catch (const std::exception& error) {
      fleet_->abort_worker(error.what());
      state.stage = FleetState::Stage::kEnd;
      throw;
    }
  }

 private:
  const std::shared_ptr<Fleet> fleet_ = std::make_shared<Fleet>();
  Program main_ = default_main_program();
  Program startup_ = default_startup_program();
};

Error as_error(const std::exception_ptr& thrown) try {
  std::rethrow_exception(thrown);
} catch (const Error& error) {
  return error;
} catch (const std::exception& error) {
  return {ErrorCode::kFailedPrecondition, error.what()};
}

// Keeps the error of the slice that failed first, and not of those that failed because of it.
class FirstFailure {
 public:
  void note(const std::exception_ptr& thrown) {
    const ErrorCode code = as_error(thrown).code();
    const bool is_own = code != ErrorCode::kPeerLost && code != ErrorCode::kCancelled;
    const MutexLock lock(mutex_);
    if (first_ && (is_first_own_ || !is_own)) return;
    first_ = thrown;
    is_first_own_ = is_own;
  }

  void rethrow() {
    const MutexLock lock(mutex_);
    if (first_) std::rethrow_exception(first_);
  }

 private:
  Mutex mutex_;
  std::exception_ptr first_ ABSL_GUARDED_BY(mutex_);
  bool is_first_own_ ABSL_GUARDED_BY(mutex_) = false;
};

// The slices that a trainer process is running. The destructor interrupts them, and waits.
class SliceThreads {
 public:
  SliceThreads(FleetState& process, const TrainSlice& train) : process_(process), train_(train) {}
  SliceThreads(const SliceThreads&) = delete;
  SliceThreads& operator=(const SliceThreads&) = delete;
  ~SliceThreads() {
    for (const Thread& thread : threads_) thread.cancellation->interrupt();
  }

  // Starts and stops slices as the newest view says. Throws the error of a slice that has failed,
  // and returns true once the job is done.
  bool follow_view() {
    TrainerMember& member = *process_.member;
    std::erase_if(threads_, [&](Thread& thread) { return reap(thread); });
    const std::shared_ptr<const proto::View> view = member.view();
    for (const Thread& thread : threads_) {
      if (!member.owns(*view, thread.slice)) thread.cancellation->interrupt();
      if (view->is_preempted()) thread.cancellation->preempt();
    }
    for (const SliceTerm slice : member.take_new_slices()) start(slice);
    return threads_.empty() && is_job_done(*view);
  }

  // Returns whether that error came from this process's settings, when it took a slice over. The
  // job can then go on without it.
  bool is_misfit() const { return is_misfit_; }

 private:
  struct Thread {
    SliceTerm slice;
    std::shared_ptr<Cancellation> cancellation;
    std::future<void> result;
  };

  void start(SliceTerm slice) {
    log(LogLevel::kDebug, "beginning slice {}, in term {}", slice.slice, slice.term);
    const auto cancellation = std::make_shared<Cancellation>();
    // A slice that is taken over has work to save from the start.
    if (process_.checkpoints && slice.term > 1)
      cancellation->set_grace(process_.checkpoints->grace_seconds);
    const auto connect = [member = process_.member, slice](const Job& job, int /*rank*/,
                                                           const auto& /*cancellation*/) {
      return connect_slice(job, member, slice);
    };
    auto made = std::make_unique<Slice>(process_, slice, connect, cancellation);
    threads_.push_back(
        {slice, cancellation, run_in_background([this, own = std::move(made)]() mutable {
           std::exchange(own, nullptr)->run(train_);
         })});
  }

  // Whatever a slice throws after it has been taken away is of no account.
  bool reap(Thread& thread) {
    if (thread.result.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return false;
    TrainerMember& member = *process_.member;
    try {
      if (member.owns(*member.view(), thread.slice)) thread.result.get();
    } catch (const Error& error) {
      is_misfit_ = error.code() == ErrorCode::kConfiguration && thread.slice.term > 1;
      throw;
    }
    member.let_go(thread.slice);
    return true;
  }

  FleetState& process_;
  const TrainSlice& train_;
  std::list<Thread> threads_;
  bool is_misfit_ = false;
};

}  // namespace

void run_all_slices(FleetState& process, const TrainSlice& train) {
  const JobPlan& plan = process.worker->plan();
  Job job = plan.job;
  job.set_checkpoints(process.checkpoints);
  const int threads = std::min(available_cores(), job.trainer_count);
  LocalServer server(job, host_partition(plan, 0, std::nullopt, process.checkpoints, threads));
  const auto connect = [&server](const Job& /*job*/, int rank, const auto& /*cancellation*/) {
    return server.connect(rank);
  };
  std::list<Slice> slices;
  for (int number = 0; number < job.trainer_count; ++number)
    slices.emplace_back(process, SliceTerm{number}, connect, process.cancellation);

  FirstFailure failure;
  const auto run = [&](Slice& slice) {
    try {
      slice.run(train);
    } catch (const std::exception&) {
      failure.note(std::current_exception());
      process.cancellation->request();
    }
  };
  {
    std::vector<std::future<void>> others;
    for (Slice& slice : slices) {
      if (&slice != &slices.front()) others.push_back(run_in_background([&] { run(slice); }));
    }
    run(slices.front());
  }
  failure.rethrow();
}

void run_given_slices(FleetState& process, const TrainSlice& train) {
  Job job = current_job(process.worker->plan());
  job.set_checkpoints(process.checkpoints);
  if (process.role.worker_num > job.trainer_count && process.role.current_id == 0) {
    log(LogLevel::kWarning, "only {} of the {} trainers can have a slice, and the rest stand by",
        job.trainer_count, process.role.worker_num);
  }
  const auto member = std::make_shared<TrainerMember>(
      job, process.role.current_id, /*is_pinned=*/false, process.checkpoints, process.cancellation);
  process.member = member;
  const absl::Cleanup leave = [&process] { process.member.reset(); };
  SliceThreads threads(process, train);
  try {
    while (true) {
      const int64_t seen = member->changes();
      if (threads.follow_view()) return;
      member->wait_for_change(seen);
    }
  } catch (const std::exception&) {
    if (threads.is_misfit()) throw;
    const Error own = as_error(std::current_exception());
    const Error final_error = member->fail_job(own);
    if (std::string_view(final_error.what()) == own.what()) throw;
    throw Error(final_error);
  }
}

}  // namespace flotilla

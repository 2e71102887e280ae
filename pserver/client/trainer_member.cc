#include "flotilla/pserver/client/trainer_member.h"

#include "flotilla/pserver/membership/member_file.h"
#include "flotilla/runtime/os/background_thread.h"

namespace flotilla {
namespace {

constexpr std::chrono::milliseconds kLongestWait{20};
constexpr std::chrono::milliseconds kPauseWhileTraining{10};
constexpr double kSecondsBetweenTimings = 1;

bool is_for(const proto::MemberStatus::RunningSlice& running, SliceTerm slice) {
  return SliceTerm{running.number(), running.term()} == slice;
}

}  // namespace

TrainerMember::TrainerMember(Job job, int rank, bool is_pinned,
                             const std::optional<CheckpointOptions>& checkpoints,
                             std::shared_ptr<const Cancellation> process)
    : job_(std::move(job)),
      process_(std::move(process)),
      membership_(
          job_, new_member(job_, /*is_server=*/false, rank, is_pinned),
          [this](MemberId peer, Message message) { peers_.send(peer, std::move(message)); }),
      departure_(job_, checkpoints, *process_),
      thread_(start_in_background(std::bind_front(&TrainerMember::run, this))) {}

std::shared_ptr<const proto::View> TrainerMember::view() const {
  const MutexLock lock(mutex_);
  if (final_error_) throw Error(*final_error_);
  return view_;
}

void TrainerMember::wait_for_change(int64_t seen) const {
  const MutexLock lock(mutex_);
  changed_.wait_for(mutex_, kLongestWait, [&] { return changes_ != seen; });
}

bool TrainerMember::are_servers_loaded() const {
  const MutexLock lock(mutex_);
  return are_servers_loaded_;
}

std::vector<SliceTerm> TrainerMember::take_new_slices() {
  const MutexLock lock(mutex_);
  std::vector<SliceTerm> taken;
  for (int number = 0; number < view_->slices_size(); ++number) {
    const proto::View::Slice& slice = view_->slices(number);
    if (slice.owner() != id_ || slice.is_finished() ||
        std::ranges::count(running_, number, &proto::MemberStatus::RunningSlice::number) != 0)
      continue;
    taken.push_back({number, slice.term()});
    running_.emplace_back().set_number(number);
    running_.back().set_term(slice.term());
    have_slices_changed_ = true;
  }
  return taken;
}

bool TrainerMember::owns(const proto::View& view, SliceTerm slice) const {
  return view.slices(slice.slice).owner() == id_ && view.slices(slice.slice).term() == slice.term;
}

void TrainerMember::note_step(double seconds_computed) {
  const MutexLock lock(mutex_);
  seconds_computed_ += seconds_computed;
  ++steps_;
}

void TrainerMember::note_finished(SliceTerm slice) {
  const MutexLock lock(mutex_);
  running(slice).set_is_finished(true);
}

void TrainerMember::note_lost_link(SliceTerm slice) {
  const MutexLock lock(mutex_);
  running(slice).set_has_lost_link(true);
}

void TrainerMember::let_go(SliceTerm slice) {
  const MutexLock lock(mutex_);
  std::erase_if(running_, [&](const auto& one) { return is_for(one, slice); });
  have_slices_changed_ = true;
}

Error TrainerMember::fail_job(const Error& error) {
  const MutexLock lock(mutex_);
  if (!own_error_) own_error_ = error;
  changed_.wait(mutex_, [&]() ABSL_NO_THREAD_SAFETY_ANALYSIS { return has_ended_; });
  return final_error_.value_or(error);
}

void TrainerMember::leave() {
  thread_ = {};
  const MutexLock lock(mutex_);
  if (!is_job_done(*view_)) announce(MemberState::kFinished);
}

proto::MemberStatus::RunningSlice& TrainerMember::running(SliceTerm slice) {
  const auto found =
      std::ranges::find_if(running_, [&](const auto& one) { return is_for(one, slice); });
  if (found == running_.end()) fail(ErrorCode::kInternal, "slice {} is not running", slice.slice);
  return *found;
}

void TrainerMember::run(const std::stop_token& stop) {
  try {
    while (!stop.stop_requested() && !is_job_done(membership_.view())) {
      // A pinned trainer's own thread sees to its pre-emption, as in a job without views.
      if (!membership_.self().is_pinned()) departure_.follow(membership_, clock_.seconds());
      poll();
      share_state();
    }
    publish(std::nullopt);
  } catch (const Error& error) {
    if (peers_.announce_failure(error, [this] { poll(); })) return publish(expelled_error(error));
    announce(MemberState::kUnknown);
    publish(error);
  }
}

void TrainerMember::poll() {
  const bool is_training = !membership_.status().slices().empty();
  if (std::optional<LinkEvent> event =
          is_training ? transport_.poll_at_once() : transport_.poll()) {
    peers_.handle(*event);
  } else if (is_training) {
    std::this_thread::sleep_for(kPauseWhileTraining);
  }
  peers_.tick(clock_.seconds());
  // The status must not name a view before it lists the slices that were begun under earlier ones.
  share_view();
  membership_.tick(clock_.seconds());
}

void TrainerMember::share_view() {
  const proto::View& view = membership_.view();
  const MutexLock lock(mutex_);
  if (view.number() != view_->number()) {
    if (is_job_done(view)) announce(MemberState::kJobDone);
    view_ = std::make_shared<proto::View>(view);
    are_servers_loaded_ = peers_.are_servers_loaded();
    ++changes_;
    changed_.notify_all();
  }
  membership_.status().mutable_slices()->Assign(running_.begin(), running_.end());
}

void TrainerMember::share_state() {
  if (membership_.member_since() != 0 && !std::exchange(has_joined_, true) &&
      !is_job_done(membership_.view()))
    announce(!job_.allows_rejoining           ? MemberState::kNeeded
             : membership_.self().is_pinned() ? MemberState::kAwaited
                                              : MemberState::kReplaceable);
  const MutexLock lock(mutex_);
  if (own_error_) throw Error(*own_error_);
  const bool is_outdated = std::exchange(have_slices_changed_, false);
  if (!is_outdated && (clock_.seconds() < next_timing_ || steps_ == 0)) return;
  next_timing_ = clock_.seconds() + kSecondsBetweenTimings;
  membership_.status().set_step_seconds(
      is_outdated ? 0 : seconds_computed_ / static_cast<double>(steps_));
  seconds_computed_ = 0;
  steps_ = 0;
}

void TrainerMember::publish(std::optional<Error> error) {
  const MutexLock lock(mutex_);
  final_error_ = std::move(error);
  has_ended_ = true;
  ++changes_;
  changed_.notify_all();
}

}  // namespace flotilla

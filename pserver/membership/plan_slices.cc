// Shares the slices out among the trainers. A slice moves in two views: the first takes it from its
// owner, and the second gives it to another once that owner has let go.
#include "flotilla/pserver/membership/planning.h"

namespace flotilla {
namespace {

// How long a job waits for the rest of its first trainers.
constexpr double kGatheringSeconds = 5;

// A trainer gives up a slice if its steps have been this much longer, for this long, than another's
// would be with that slice. After a while it may try again.
constexpr double kSlowFactor = 1.5;
constexpr double kSlowSeconds = 5;
constexpr double kLimitSeconds = 600;

// A trainer that can run any slice, and how many it has.
struct Load {
  bool has_room() const { return !member->has_most_slices() || slices < member->most_slices(); }

  proto::Member* member;
  int slices = 0;
};

std::vector<Load> loads_in(proto::View& view) {
  std::vector<Load> loads;
  for (proto::Member& member : *view.mutable_members()) {
    if (member.is_server() || member.is_pinned()) continue;
    Load& load = loads.emplace_back(Load{&member});
    for (const proto::View::Slice& slice : view.slices()) {
      if (slice.owner() == member.id() && !slice.is_finished()) ++load.slices;
    }
  }
  std::ranges::stable_sort(loads, {}, [](const Load& load) { return load.member->index(); });
  return loads;
}

Load& least_loaded(std::vector<Load>& loads) {
  return *std::ranges::min_element(
      loads, {}, [](const Load& load) { return std::pair(!load.has_room(), load.slices); });
}

// Slice 0 reports the job's progress, and a launcher shows the output of trainer 0.
bool wants_first_slice(const Load& load) {
  return load.member->index() == 0 && !load.member->has_most_slices();
}

void revoke(proto::View::Slice& slice) {
  slice.set_former_owner(slice.owner());
  slice.set_owner(0);
  slice.set_term(slice.term() + 1);
}

// Slice 0 moves last, since it often has more to do than the others.
void revoke_one(proto::View& view, Load& load) {
  for (int number = view.slices_size() - 1; number >= 0; --number) {
    proto::View::Slice& slice = *view.mutable_slices(number);
    if (slice.owner() != load.member->id() || slice.is_finished()) continue;
    revoke(slice);
    --load.slices;
    return;
  }
}

bool has_been_let_go(const ViewDraft& draft, int number) {
  const MemberId former = draft.next.slices(number).former_owner();
  if (find_member(draft.next, former) == nullptr) return true;
  const proto::MemberStatus& status = draft.peer(former).status;
  return status.view() + 1 == draft.next.number() &&
         std::ranges::count(status.slices(), number, &proto::MemberStatus::RunningSlice::number) ==
             0;
}

void grant(ViewDraft& draft, int number, const proto::Member& trainer) {
  proto::View::Slice& slice = *draft.next.mutable_slices(number);
  if (slice.term() != 0) {
    draft.next.set_slices_moved(draft.next.slices_moved() + 1);
    draft.note(fmt::format("{} takes over slice {}", member_name(trainer), number));
  }
  slice.set_owner(trainer.id());
  slice.set_term(slice.term() + 1);
  slice.clear_former_owner();
}

bool have_first_trainers_gathered(ViewDraft& draft) {
  const auto& members = draft.next.members();
  const auto trainers = std::ranges::count(members, false, &proto::Member::is_server);
  return trainers >= draft.job.first_trainers ||
         (trainers != 0 &&
          draft.conditions.seconds_held(Condition::kGathering) > kGatheringSeconds);
}

// Returns how long a trainer's steps would take with one more slice, if that can be told.
std::optional<double> seconds_with_another_slice(const ViewDraft& draft, const Load& load) {
  const double seconds = draft.peer(load.member->id()).status.step_seconds();
  if (!load.has_room() || load.slices == 0 || seconds <= 0) return std::nullopt;
  return seconds * (load.slices + 1) / load.slices;
}

void limit_slow_trainers(ViewDraft& draft, std::vector<Load>& loads) {
  std::optional<double> best;
  for (const Load& load : loads) {
    const std::optional<double> seconds = seconds_with_another_slice(draft, load);
    if (seconds && (!best || *seconds < *best)) best = seconds;
  }
  for (Load& load : loads) {
    proto::Member& trainer = *load.member;
    if (trainer.has_most_slices() &&
        draft.conditions.seconds_held(Condition::kLimited, trainer.id()) > kLimitSeconds)
      trainer.clear_most_slices();
    const double seconds = draft.peer(trainer.id()).status.step_seconds();
    if (!best || load.slices == 0 || seconds < kSlowFactor * *best ||
        draft.conditions.seconds_held(Condition::kSlow, trainer.id()) < kSlowSeconds)
      continue;
    draft.note(fmt::format("{} stays slow, at {:.3g} s a step, so it gives up a slice",
                           member_name(trainer), seconds));
    trainer.set_most_slices(load.slices - 1);
    revoke_one(draft.next, load);
  }
}

void return_first_slice(proto::View& view, std::vector<Load>& loads) {
  const auto owner = std::ranges::find(loads, view.slices(0).owner(),
                                       [](const Load& load) { return load.member->id(); });
  if (!wants_first_slice(loads.front()) || owner == loads.end() || owner->member->index() == 0)
    return;
  revoke(*view.mutable_slices(0));
  --owner->slices;
  ++loads.front().slices;
}

// It foresees where the slices will go that it takes away.
void balance(proto::View& view, std::vector<Load>& loads) {
  return_first_slice(view, loads);
  while (true) {
    Load& most = *std::ranges::max_element(loads, {}, &Load::slices);
    Load& least = least_loaded(loads);
    if (!least.has_room() || most.slices < least.slices + 2) return;
    revoke_one(view, most);
    ++least.slices;
  }
}

}  // namespace

void note_ended_slices(ViewDraft& draft) {
  for (int number = 0; number < draft.next.slices_size(); ++number) {
    proto::View::Slice& slice = *draft.next.mutable_slices(number);
    if (slice.owner() == 0 || slice.is_finished()) continue;
    for (const auto& running : draft.peer(slice.owner()).status.slices()) {
      if (running.number() != number || running.term() != slice.term()) continue;
      slice.set_is_finished(running.is_finished());
      if (running.is_finished() || !running.has_lost_link()) continue;
      draft.note(fmt::format("slice {} has lost its link to a server, and begins again", number));
      revoke(slice);
    }
  }
}

void revoke_slices(ViewDraft& draft, MemberId trainer) {
  for (proto::View::Slice& slice : *draft.next.mutable_slices()) {
    if (slice.owner() == trainer && !slice.is_finished()) revoke(slice);
  }
}

void assign_slices(ViewDraft& draft) {
  proto::View& next = draft.next;
  if (!next.has_begun() && !have_first_trainers_gathered(draft)) return;
  next.set_has_begun(true);
  std::vector<Load> loads = loads_in(next);
  bool is_settled = true;
  for (int number = 0; number < next.slices_size(); ++number) {
    is_settled = is_settled && !next.slices(number).is_finished();
    if (next.slices(number).owner() != 0) continue;
    is_settled = false;
    if (!has_been_let_go(draft, number)) continue;
    const auto pinned = std::ranges::find_if(next.members(), [&](const proto::Member& member) {
      return member.is_pinned() && member.index() == number;
    });
    if (pinned != next.members().end()) {
      grant(draft, number, *pinned);
    } else if (!loads.empty()) {
      Load& load =
          number == 0 && wants_first_slice(loads.front()) ? loads.front() : least_loaded(loads);
      grant(draft, number, *load.member);
      ++load.slices;
    }
  }
  // Nothing moves of its own accord while other slices are moving, or the job is ending.
  if (!is_settled || loads.empty() || next.is_preempted()) return;
  limit_slow_trainers(draft, loads);
  if (std::ranges::count(next.slices(), MemberId{0}, &proto::View::Slice::owner) == 0)
    balance(next, loads);
}

}  // namespace flotilla

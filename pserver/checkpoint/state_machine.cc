#include "flotilla/pserver/checkpoint/state_machine.h"

#include <optional>
#include <span>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {
namespace {

using Phase = CheckpointStateMachine::Phase;
using PhaseEvent = CheckpointStateMachine::Event;
using TrainerPhase = CheckpointStateMachine::TrainerState;
using TrainerEvent = CheckpointStateMachine::TrainerEvent;

template <typename State, typename Event>
struct Transition {
  State from;
  Event event;
  State to;
};

constexpr Transition<Phase, PhaseEvent> kJobTransitions[] = {
    {Phase::kRestoring, PhaseEvent::kRestored, Phase::kTraining},

    // Another server found damage, and the next candidate is damaged on this one.
    {Phase::kTraining, PhaseEvent::kRestoreFailed, Phase::kRestoring},
    {Phase::kTraining, PhaseEvent::kRequested, Phase::kGathering},
    {Phase::kTraining, PhaseEvent::kLastTrainerLeaves, Phase::kGathering},
    {Phase::kTraining, PhaseEvent::kPreempted, Phase::kGatheringLast},

    {Phase::kGathering, PhaseEvent::kRequested, Phase::kGathering},
    {Phase::kGathering, PhaseEvent::kLastTrainerLeaves, Phase::kGathering},
    {Phase::kGathering, PhaseEvent::kPreempted, Phase::kGatheringLast},
    {Phase::kGathering, PhaseEvent::kDeclined, Phase::kTraining},
    {Phase::kGathering, PhaseEvent::kAllAtRest, Phase::kWriting},

    {Phase::kWriting, PhaseEvent::kPartMissing, Phase::kGathering},
    {Phase::kWriting, PhaseEvent::kEarlierCommitted, Phase::kGathering},
    {Phase::kWriting, PhaseEvent::kBegun, Phase::kTraining},
    {Phase::kWriting, PhaseEvent::kCommitted, Phase::kTraining},

    {Phase::kGatheringLast, PhaseEvent::kRequested, Phase::kGatheringLast},
    {Phase::kGatheringLast, PhaseEvent::kPreempted, Phase::kGatheringLast},
    {Phase::kGatheringLast, PhaseEvent::kDeclined, Phase::kGatheringLast},
    {Phase::kGatheringLast, PhaseEvent::kLastTrainerLeaves, Phase::kGathering},
    {Phase::kGatheringLast, PhaseEvent::kAllAtRest, Phase::kWritingLast},

    {Phase::kWritingLast, PhaseEvent::kPartMissing, Phase::kGatheringLast},
    {Phase::kWritingLast, PhaseEvent::kEarlierCommitted, Phase::kGatheringLast},
    {Phase::kWritingLast, PhaseEvent::kCommitted, Phase::kEnded},
};

constexpr Transition<TrainerPhase, TrainerEvent> kTrainerTransitions[] = {
    {TrainerPhase::kStarting, TrainerEvent::kReportsPosition, TrainerPhase::kRunning},
    {TrainerPhase::kStarting, TrainerEvent::kIsLost, TrainerPhase::kLost},

    {TrainerPhase::kRunning, TrainerEvent::kReportsPosition, TrainerPhase::kRunning},
    {TrainerPhase::kRunning, TrainerEvent::kPauses, TrainerPhase::kPaused},
    {TrainerPhase::kRunning, TrainerEvent::kAsksToLeave, TrainerPhase::kLeaving},
    {TrainerPhase::kRunning, TrainerEvent::kIsLost, TrainerPhase::kLost},

    {TrainerPhase::kPaused, TrainerEvent::kIsReleased, TrainerPhase::kRunning},
    {TrainerPhase::kPaused, TrainerEvent::kIsLost, TrainerPhase::kLost},

    {TrainerPhase::kLeaving, TrainerEvent::kIsReleased, TrainerPhase::kLeft},

    // A slice has not finished until a view says so, and its Pause may reach a second primary.
    {TrainerPhase::kLeaving, TrainerEvent::kIsLost, TrainerPhase::kLost},
    {TrainerPhase::kLeft, TrainerEvent::kIsLost, TrainerPhase::kLost},
    {TrainerPhase::kLeft, TrainerEvent::kAsksToLeave, TrainerPhase::kLeaving},

    {TrainerPhase::kLost, TrainerEvent::kReportsPosition, TrainerPhase::kRunning},
    {TrainerPhase::kLost, TrainerEvent::kIsLost, TrainerPhase::kLost},
};

template <typename State, typename Event>
std::optional<State> next_state(std::span<const Transition<State, Event>> transitions, State from,
                                Event event) {
  for (const Transition<State, Event>& transition : transitions) {
    if (transition.from == from && transition.event == event) return transition.to;
  }
  return std::nullopt;
}

}  // namespace

void CheckpointStateMachine::apply(Event event) {
  const std::optional<Phase> next = next_state<Phase, Event>(kJobTransitions, phase_, event);
  if (!next) fail(ErrorCode::kBadData, "a request about checkpoints came out of turn");
  phase_ = *next;
}

void CheckpointStateMachine::apply(int rank, TrainerEvent event) {
  const std::optional<TrainerState> next =
      next_state<TrainerState, TrainerEvent>(kTrainerTransitions, trainers_[rank], event);
  if (!next)
    fail(ErrorCode::kBadData, "trainer {} sent a request about checkpoints out of turn", rank);
  trainers_[rank] = *next;
}

void CheckpointStateMachine::abandon_checkpoint() {
  if (phase_ != Phase::kRestoring) phase_ = Phase::kTraining;
  for (int rank = 0; rank < std::ssize(trainers_); ++rank) {
    if (is_waiting(rank)) trainers_[rank] = TrainerState::kRunning;
  }
}

bool CheckpointStateMachine::is_waiting(int rank) const {
  return trainers_[rank] == TrainerState::kPaused || trainers_[rank] == TrainerState::kLeaving;
}

bool CheckpointStateMachine::has_asked_to_leave(int rank) const {
  return trainers_[rank] == TrainerState::kLeaving || trainers_[rank] == TrainerState::kLeft;
}

}  // namespace flotilla

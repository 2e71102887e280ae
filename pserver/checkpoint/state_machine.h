// The states of the checkpoint protocol. Every server has this machine, and so does a lone process.
// Only that of server 0 goes beyond Training, since the other servers just write their parts.
//
//                                                    all trainers
//               restored               requested     are at rest
//   Restoring ------------> Training -------------> Gathering -------------> Writing
//       ^                    |  | ^                   |  | ^                  |   |
//       +--restore failed----+  | +-----declined------+  | +---part missing---+   |
//                               | ^                      |                        |
//                               | +----------------------|---begun or committed---+
//                    pre-empted |             pre-empted |
//                               |                        v     at rest           committed
//                               +-----------------> GatheringLast ---> WritingLast ---> Ended
//                                                        ^                  |
//                                                        +---part missing---+
//
// A checkpoint that has been begun is written and committed during Training. If it is not done when
// the trainers are next at rest, Writing first finishes it, and then goes back to Gathering.
//
// When the last trainer asks to leave, Training and GatheringLast go to Gathering: the job has done
// its work, so it need not end as pre-empted. Meanwhile each trainer moves through these states:
//
//             reports a position            pauses
//   Starting --------------------> Running ---------> Paused
//                                  ^ |  | ^             | |
//               reports a position | |  | +--released---+ |
//                                  | |  |                 |
//                          Lost ---+ |  +--asks to leave--|--> Leaving --released--> Left
//                           ^        |                    |
//                           +--------+-------lost---------+
//
// A slice can also be lost from the last two states.
#pragma once

#include <vector>

namespace flotilla {

// Holds the protocol's state, and knows which events may happen in it. CheckpointCoordinator
// decides when they do.
class CheckpointStateMachine {
 public:
  enum class Phase {
    kRestoring,      // No checkpoint has been loaded yet, so no trainer may take a step.
    kTraining,       // No checkpoint is wanted.
    kGathering,      // One is wanted, and the trainers are coming to rest.
    kWriting,        // All are at rest, and a leader has the servers take their snapshots.
    kGatheringLast,  // These two are the same for a pre-empted job, which ends after the commit.
    kWritingLast,
    kEnded,
  };
  enum class Event {
    kRestored,
    kRestoreFailed,
    kRequested,
    kPreempted,
    kLastTrainerLeaves,
    kAllAtRest,
    kDeclined,
    kPartMissing,
    kBegun,
    kEarlierCommitted,
    kCommitted,
  };

  enum class TrainerState {
    kStarting,  // It has not yet reported a position.
    kRunning,
    kPaused,   // It waits for a checkpoint.
    kLeaving,  // It waits for a checkpoint, and will then stop.
    kLeft,
    kLost,  // Its process is gone, and another may rejoin in its place.
  };
  enum class TrainerEvent { kReportsPosition, kPauses, kAsksToLeave, kIsReleased, kIsLost };

  explicit CheckpointStateMachine(int trainer_count)
      : trainers_(trainer_count, TrainerState::kStarting) {}

  // These throw kBadData, and change nothing, if the protocol does not allow the event now.
  void apply(Event event);
  void apply(int rank, TrainerEvent event);

  // Goes back to training, with every waiting trainer running, after an error in mid-checkpoint.
  void abandon_checkpoint();

  // Puts a trainer in the state that it has on another replica.
  void set_state(int rank, TrainerState state) { trainers_[rank] = state; }

  Phase phase() const { return phase_; }
  bool is_gathering() const {
    return phase_ == Phase::kGathering || phase_ == Phase::kGatheringLast;
  }
  bool is_writing() const { return phase_ == Phase::kWriting || phase_ == Phase::kWritingLast; }
  bool is_last() const { return phase_ == Phase::kGatheringLast || phase_ == Phase::kWritingLast; }

  TrainerState state_of(int rank) const { return trainers_[rank]; }

  // Returns whether the trainer is kPaused or kLeaving.
  bool is_waiting(int rank) const;

  // Returns whether the trainer is kLeaving or kLeft.
  bool has_asked_to_leave(int rank) const;

 private:
  Phase phase_ = Phase::kRestoring;
  std::vector<TrainerState> trainers_;
};

}  // namespace flotilla

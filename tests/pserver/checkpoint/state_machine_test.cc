#include "flotilla/pserver/checkpoint/state_machine.h"

#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

using Machine = CheckpointStateMachine;

Machine machine_after(const std::vector<Machine::Event>& events) {
  Machine machine(1);
  for (const Machine::Event event : events) machine.apply(event);
  return machine;
}

TEST(CheckpointStates, OnlyAPreemptedJobWithWorkLeftEndsAtItsCommit) {
  using enum Machine::Event;
  EXPECT_EQ(machine_after({kRestored, kRequested, kAllAtRest, kCommitted}).phase(),
            Machine::Phase::kTraining);
  EXPECT_EQ(machine_after({kRestored, kPreempted, kDeclined, kRequested, kAllAtRest, kPartMissing,
                           kAllAtRest, kCommitted})
                .phase(),
            Machine::Phase::kEnded);
  EXPECT_EQ(
      machine_after({kRestored, kPreempted, kLastTrainerLeaves, kAllAtRest, kCommitted}).phase(),
      Machine::Phase::kTraining);
}

TEST(CheckpointStates, AnEventOutOfTurnIsRefusedAndChangesNothing) {
  EXPECT_FAILS(kBadData, "out of turn", machine_after({Machine::Event::kRequested}));
  Machine machine = machine_after({Machine::Event::kRestored, Machine::Event::kRequested});
  EXPECT_FAILS(kBadData, "out of turn", machine.apply(Machine::Event::kCommitted));
  EXPECT_EQ(machine.phase(), Machine::Phase::kGathering);

  machine.apply(0, Machine::TrainerEvent::kReportsPosition);
  machine.apply(0, Machine::TrainerEvent::kPauses);
  EXPECT_FAILS(kBadData, "trainer 0", machine.apply(0, Machine::TrainerEvent::kPauses));
  EXPECT_EQ(machine.state_of(0), Machine::TrainerState::kPaused);
}

}  // namespace
}  // namespace flotilla

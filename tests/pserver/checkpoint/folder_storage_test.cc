// Two partitions that write their checkpoints into one real folder.
#include "flotilla/pserver/checkpoint/folder_storage.h"

#include "flotilla/pserver/checkpoint/coordinator.h"
#include "flotilla/tests/support/process.h"

namespace flotilla {
namespace {

// The test acts as the job's one trainer, and so chooses when each partition hears of an order.
class SharedFolder : public ::testing::Test {
 protected:
  struct Server {
    Server(SharedFolder& test, int index)
        : storage({.folder = test.folder_ / "checkpoints"}, {{}, Scope(), index, 2}),
          coordinator(test.counts_, storage,
                      {[&test](int, const proto::PauseResult& answer) { test.told_ = answer; }}) {}

    proto::CheckpointPart write(const proto::WritePart& order) {
      return coordinator.write_part(order, false).value_or(proto::CheckpointPart());
    }

    FolderStorage storage;
    CheckpointCoordinator coordinator;
  };

  SharedFolder() {
    proto::LoadCheckpoint load;
    *load.mutable_lease() = first_.coordinator.claim({}).lease();
    for (Server* server : {&first_, &second_}) server->coordinator.load(0, load);
    Message report;
    report.envelope.mutable_position_report()->set_number(1);
    first_.coordinator.record_position(0, report);
  }

  proto::WritePart next_order() {
    EXPECT_TRUE(first_.coordinator.advance({InactiveRanks(1)}));
    return told_.write_part();
  }

  void commit(const std::vector<proto::CheckpointPart>& parts) {
    proto::Commit request;
    request.mutable_parts()->Assign(parts.begin(), parts.end());
    first_.coordinator.commit(0, request);
  }

  // Returns what the second partition says of its part, once it has stopped writing that.
  proto::WrittenParts background_result() {
    wait_until("the end of the write", [&] {
      second_.coordinator.poll();
      return second_.coordinator.status().written_number() != 0;
    });
    proto::WrittenParts written;
    written.set_number(second_.coordinator.status().written_number());
    written.add_parts();
    *written.add_parts() = second_.coordinator.status().written_part();
    return written;
  }

  // Has the second partition write its part where nothing can be written.
  proto::CheckpointPart write_in_vain(const proto::WritePart& order) {
    const std::filesystem::path path = checkpoint_path(folder_ / "checkpoints", order.checkpoint());
    std::filesystem::create_directory(part_path(path, 1));
    return second_.write(order);
  }

  TempFolder folder_;
  std::vector<RequestCounts> counts_{1};
  proto::PauseResult told_;
  Server first_{*this, 0};
  Server second_{*this, 1};
};

TEST_F(SharedFolder, AWriteIntoACheckpointThatWasGivenUpAndDeletedHarmsNobody) {
  first_.coordinator.pause(0, proto::Pause::REQUIRED);
  const proto::WritePart given_up = next_order();
  commit({{}, {}});
  const proto::WritePart wanted = next_order();
  const proto::CheckpointPart own = first_.write(wanted);

  EXPECT_THAT(second_.write(given_up).failure(), HasSubstr("No such file"));
  first_.coordinator.take_written_parts(background_result());
  commit({own, second_.write(wanted)});
  EXPECT_EQ(told_.outcome(), proto::PauseResult::SAVED);
  EXPECT_THAT(checkpoints_in(folder_ / "checkpoints"), ElementsAre(2));
}

TEST_F(SharedFolder, AFailedWriteThatIsWaitedForFailsPartition0) {
  first_.coordinator.pause(0, proto::Pause::REQUIRED);
  const proto::WritePart order = next_order();
  const proto::CheckpointPart own = first_.write(order);
  const proto::CheckpointPart other = write_in_vain(order);
  EXPECT_FAILS(kIo, "part-1.flotilla", commit({own, other}));
  EXPECT_THAT(checkpoints_in(folder_ / "checkpoints"), ElementsAre());
}

TEST_F(SharedFolder, AFailedWriteInTheBackgroundFailsPartition0) {
  first_.coordinator.pause(0, proto::Pause::DUE);
  const proto::WritePart order = next_order();
  commit({first_.write(order), write_in_vain(order)});
  EXPECT_EQ(told_.outcome(), proto::PauseResult::BEGUN);
  const proto::WrittenParts written = background_result();
  EXPECT_FAILS(kIo, "part-1.flotilla", first_.coordinator.take_written_parts(written));
}

}  // namespace
}  // namespace flotilla

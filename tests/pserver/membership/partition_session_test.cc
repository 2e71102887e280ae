#include "flotilla/pserver/client/partition_session.h"

#include <gmock/gmock.h>

namespace flotilla {
namespace {

Message position_after_pushes(int64_t pushes) {
  Message report;
  report.envelope.mutable_position_report()->set_pushes(pushes);
  return report;
}

// A slice whose link has ended asks for a new term only if it has advanced, so this is what stops a
// link that always ends at one step from going round for ever.
TEST(PartitionSession, HasAdvancedOnlyOnceAPositionIsPastTheFirst) {
  PartitionSession session(0);
  EXPECT_FALSE(session.has_resumed());

  session.add(position_after_pushes(7));
  EXPECT_TRUE(session.has_resumed());
  EXPECT_FALSE(session.has_advanced());

  Message push;
  push.envelope.mutable_push()->set_number(7);
  session.add(push);
  session.add(position_after_pushes(7));
  EXPECT_FALSE(session.has_advanced());

  session.add(position_after_pushes(8));
  EXPECT_TRUE(session.has_advanced());
}

// A job that follows a folder makes only collectives while it waits for files.
TEST(PartitionSession, HasAdvancedAfterACollectiveToo) {
  PartitionSession session(0);
  Message report = position_after_pushes(7);
  session.add(report);
  report.envelope.mutable_position_report()->set_collectives(1);
  session.add(report);
  EXPECT_TRUE(session.has_advanced());
}

}  // namespace
}  // namespace flotilla

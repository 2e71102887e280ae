#include "flotilla/pserver/monitoring/traffic_stats.h"

#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

class ServerActivity : public ::testing::Test {
 protected:
  void ask(int rank, int64_t step, double now) {
    Message request;
    request.envelope.mutable_read()->set_step(step);
    activity_.note_request(rank, request, now);
  }

  void answer(int rank, double now) {
    Message values{{}, {tensor_of(kFloat32, {3}, {1, 2, 3})}};
    values.envelope.mutable_values();
    activity_.note_answer(rank, values, now);
  }

  void push_and_apply(int rank, int64_t step) {
    Message request;
    request.envelope.mutable_push()->set_step(step);
    activity_.note_request(rank, request, 0);
    activity_.note_update();
  }

  TrafficStats activity_{2};
};

TEST_F(ServerActivity, StalenessCountsFromTheReadOfThePushsOwnStep) {
  for (const int rank : {0, 1}) {
    ask(rank, 0, 0);
    answer(rank, 0);
  }
  push_and_apply(1, 0);
  ask(0, 1, 0);
  answer(0, 0);
  push_and_apply(0, 0);  // Behind trainer 1's.
  push_and_apply(0, 1);  // Behind its own last.
  const proto::ServerStatus status = activity_.status(0);
  EXPECT_EQ(status.trainers(0).staleness(), 2);
  EXPECT_EQ(status.trainers(0).pushes(), 2);
  EXPECT_EQ(status.trainers(0).bytes_sent(), 24);
  EXPECT_EQ(status.trainers(1).staleness(), 0);
}

TEST_F(ServerActivity, AWaitCountsWhileItLastsAndNeverShrinks) {
  ask(0, 0, 1);
  answer(0, 3);
  ask(0, 1, 10);
  EXPECT_EQ(activity_.status(14).trainers(0).seconds_waited(), 6);
  activity_.note_loss(0, 15, 4);
  const proto::TrainerStatus lost = activity_.status(20).trainers(0);
  EXPECT_EQ(lost.seconds_waited(), 7);
  EXPECT_EQ(lost.seconds_since_heard(), 9);
}

}  // namespace
}  // namespace flotilla

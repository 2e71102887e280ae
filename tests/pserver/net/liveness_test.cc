#include "flotilla/pserver/net/rpc/liveness.h"

#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

constexpr double kLinkTimeout = 5;

TEST(Liveness, APeerThatNeverAnsweredIsToldFromOneThatFellSilent) {
  Liveness liveness;
  liveness.advance(4.9, false, false);
  EXPECT_EQ(liveness.reason_to_end(kLinkTimeout, "; a hint"), std::nullopt);
  EXPECT_FALSE(liveness.is_quiet());
  liveness.advance(0.2, false, false);
  EXPECT_EQ(liveness.reason_to_end(kLinkTimeout, "; a hint"), "did not answer within 5 s; a hint");

  liveness.note_read();
  EXPECT_EQ(liveness.reason_to_end(kLinkTimeout, ""), std::nullopt);
  liveness.advance(5.1, false, false);
  EXPECT_TRUE(liveness.is_quiet());
  EXPECT_EQ(liveness.reason_to_end(kLinkTimeout, "; a hint"), "has been silent for 5 s");
}

TEST(Liveness, WhileReadingIsPausedSilenceDoesNotCountButHeartbeatsGoOn) {
  Liveness liveness;
  liveness.advance(100, /*is_reading_paused=*/true, false);
  EXPECT_EQ(liveness.reason_to_end(kLinkTimeout, ""), std::nullopt);
  EXPECT_TRUE(liveness.is_heartbeat_due());
  liveness.note_write();
  EXPECT_FALSE(liveness.is_heartbeat_due());
}

TEST(Liveness, ALivenessCallExtendsASessionOnlyForAWhile) {
  Liveness session;
  session.note_read();
  session.advance(6, false, false);
  Liveness call;
  session.count_reads_of(call);
  EXPECT_EQ(session.seconds_silent(), 6);
  call.note_read();
  session.count_reads_of(call);
  EXPECT_EQ(session.reason_to_end(kLinkTimeout, ""), std::nullopt);

  session.advance(6.1, false, false);
  session.count_reads_of(call);
  EXPECT_EQ(session.reason_to_end(kLinkTimeout, ""),
            "can be reached again, but the connection to it has not recovered");
}

TEST(Liveness, HeartbeatsDoNotKeepAnUnauthenticatedPeerConnected) {
  Liveness liveness;
  for (int second = 1; second <= 11; ++second) {
    EXPECT_EQ(liveness.reason_to_end(kLinkTimeout, ""), std::nullopt) << second;
    liveness.advance(1, false, /*is_peer_unauthenticated=*/true);
    liveness.note_read();
  }
  EXPECT_EQ(liveness.reason_to_end(kLinkTimeout, ""), "never said who it is");
}

}  // namespace
}  // namespace flotilla

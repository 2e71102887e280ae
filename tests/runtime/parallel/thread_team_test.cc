#include "flotilla/runtime/parallel/thread_team.h"

#include "flotilla/runtime/base/fail.h"
#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

TEST(ThreadTeam, EachRoundRunsOnceOnTheMembersThatItAsksFor) {
  ThreadTeam team(4);
  std::vector<int> calls(4);
  for (int round = 0; round < 100; ++round)
    team.run(round % 4 + 1, [&](int member) { ++calls[member]; });
  EXPECT_THAT(calls, ElementsAre(100, 75, 50, 25));
}

TEST(ThreadTeam, RethrowsTheLowestMembersFailureAndThenWorksOn) {
  ThreadTeam team(3);
  for (const int lowest : {0, 1, 2}) {
    const auto fail_from_lowest = [lowest](int member) {
      if (member >= lowest) fail(ErrorCode::kBadData, "member {} failed", member);
    };
    EXPECT_FAILS(kBadData, fmt::format("member {} failed", lowest), team.run(3, fail_from_lowest));
  }
  EXPECT_NO_THROW(team.run(3, [](int /*member*/) {}));
}

}  // namespace
}  // namespace flotilla

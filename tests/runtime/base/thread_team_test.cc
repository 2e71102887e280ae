#include "flotilla/runtime/base/thread_team.h"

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

TEST(ThreadTeam, TakesMoreTasksThanThreadsAndCoversARangeOnce) {
  ThreadTeam team(3);
  std::vector<int> calls(100);
  team.run(100, [&](int task) { ++calls[task]; });
  team.run_ranges(100, 40, [&](int64_t first, int64_t end) {
    EXPECT_EQ(end - first, 50);
    for (int64_t at = first; at < end; ++at) ++calls[at];
  });
  EXPECT_EQ(calls, std::vector(100, 2));
}

TEST(ThreadTeam, ATaskThatWaitsForAnotherDoesNotKeepItFromRunning) {
  ThreadTeam team(3);
  std::atomic<int> begun = 0;
  team.run(3, [&](int /*task*/) {
    ++begun;
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
    while (begun < 3 && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    EXPECT_EQ(begun, 3);
  });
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

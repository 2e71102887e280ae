#include "flotilla/pserver/server/server_threads.h"

#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

TEST(ServerThreads, AreAnEqualShareOfTheCoresAmongTheProcessesOfItsHost) {
  const Job job{.trainer_count = 3, .server_endpoints = {"a:1", "a:2", "b:1"}};
  const std::vector<std::string> trainers = {"a:3", "c:1", "c:2"};
  EXPECT_EQ(server_thread_count(job, 0, trainers, 6), 2);
  EXPECT_EQ(server_thread_count(job, 2, trainers, 6), 6);
  EXPECT_EQ(server_thread_count(job, 0, trainers, 2), 1);
  EXPECT_EQ(server_thread_count(job, 2, trainers, 64), 8);
}

TEST(ServerThreads, LeaveRoomForAllTrainersOnLoopback) {
  const Job job{.trainer_count = 3, .server_endpoints = {"127.0.0.1:1"}};
  EXPECT_EQ(server_thread_count(job, 0, {}, 8), 2);
}

}  // namespace
}  // namespace flotilla

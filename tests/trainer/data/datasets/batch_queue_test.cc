#include "flotilla/trainer/data/datasets/batch_queue.h"

#include <thread>

#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

TEST(BatchQueue, GivesItsBatchesInOrderAndThenTheReadersError) {
  BatchQueue queue;
  const std::jthread reader([&] {
    for (int64_t rows = 1; rows <= 100; ++rows) queue.push({.rows = rows});
    queue.close(std::make_exception_ptr(Error(ErrorCode::kBadData, "a bad row")));
  });
  for (int64_t rows = 1; rows <= 100; ++rows) EXPECT_EQ(queue.pop().value_or(Batch{}).rows, rows);
  EXPECT_FAILS(kBadData, "a bad row", queue.pop());
}

TEST(BatchQueue, CancellingReleasesTheReader) {
  BatchQueue queue;
  const std::jthread reader([&] {
    while (queue.push({.rows = 1})) {
    }
  });
  EXPECT_TRUE(queue.pop().has_value());
  queue.cancel();
}

}  // namespace
}  // namespace flotilla

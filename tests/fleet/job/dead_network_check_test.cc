#include "flotilla/fleet/job/train/dead_network_check.h"

#include "flotilla/tests/support/testing.h"

namespace flotilla::job {
namespace {

TEST(DeadNetworkCheck, ReportsOnlyScoresThatWereDistinctAndHaveStayedEqual) {
  const Tensor distinct = tensor_of(kFloat32, {600, 1}, random_numbers(600, 1));
  const Tensor equal = tensor_of(kFloat32, {600, 1}, Numbers(600, -1.5));
  DeadNetworkCheck check;
  const auto has_died_after = [&](const std::vector<Tensor>& steps) {
    for (const Tensor& logits : steps) check.add(logits);
    return check.has_died();
  };
  EXPECT_FALSE(has_died_after({equal, equal, equal}));
  EXPECT_FALSE(has_died_after({distinct, equal}));
  EXPECT_TRUE(has_died_after({equal}));
  EXPECT_FALSE(has_died_after({distinct}));
}

}  // namespace
}  // namespace flotilla::job

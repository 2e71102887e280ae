#include "flotilla/trainer/scoring/metrics.h"

#include <cmath>

#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

TEST(BinaryMetrics, CountsATieAsHalfAWin) {
  BinaryMetrics metrics;
  for (const double score : {0.9, 0.5}) metrics.add(score, true);
  for (const double score : {0.5, 0.1, 0.7}) metrics.add(score, false);
  EXPECT_DOUBLE_EQ(metrics.auc().value_or(-1), 4.5 / 6);
  EXPECT_DOUBLE_EQ(metrics.log_loss().value_or(-1), -std::log(0.9 * 0.5 * 0.5 * 0.9 * 0.3) / 5);
}

TEST(BinaryMetrics, GivesNoNumberThatTheRowsDoNotDefine) {
  BinaryMetrics metrics;
  EXPECT_FALSE(metrics.log_loss());
  metrics.add(0, true);
  EXPECT_FALSE(metrics.auc());
  EXPECT_DOUBLE_EQ(metrics.log_loss().value_or(-1), -std::log(1e-15));
  EXPECT_FAILS(kBadData, "nan", metrics.add(NAN, true));
}

}  // namespace
}  // namespace flotilla

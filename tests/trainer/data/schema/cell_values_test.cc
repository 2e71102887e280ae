// Compares the fast paths for cells with the general ones.
#include "flotilla/trainer/data/schema/cell_values.h"

#include <random>

#include "flotilla/tests/support/testing.h"
#include "flotilla/tests/trainer/data/random_text.h"

namespace flotilla {
namespace {

TEST(PlainCells, GiveWhatTheGeneralReadersGive) {
  std::mt19937 random(1);
  int counts = 0;
  int categories = 0;
  for (int trial = 0; trial < 20'000; ++trial) {
    const std::string text = random_text(random, random() % 20, "00123456789", ".-a/:\xff");
    if (double value = 0; read_plain_count(text, value)) {
      ASSERT_EQ(value, parse_measurement(text)) << text;
      ++counts;
    }
    if (is_plain_category(text)) {
      for (const int version : {0, 1}) ASSERT_EQ(CategorySpelling(version).of(text), text);
      ++categories;
    }
  }
  EXPECT_GT(std::min(counts, categories), 2000);
}

}  // namespace
}  // namespace flotilla

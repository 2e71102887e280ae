// The fast paths of the parser, against the general ones.
#include "flotilla/trainer/data/schema/plain_cells.h"

#include <random>

#include "flotilla/runtime/base/text.h"
#include "flotilla/tests/support/testing.h"
#include "flotilla/trainer/data/schema/cell_values.h"
#include "flotilla/trainer/data/text/cell_splitter.h"

namespace flotilla {
namespace {

std::string random_text(std::mt19937& random, size_t length, std::string_view usual,
                        std::string_view rare) {
  std::string text(length, ' ');
  for (char& c : text) {
    const std::string_view from = random() % (length + 2) == 0 ? rare : usual;
    c = from[random() % from.size()];
  }
  return text;
}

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
    if (int64_t id = 0; hash_plain_category(text, 7, id)) {
      ASSERT_EQ(id, hash_category(text, 7)) << text;
      ++categories;
    }
  }
  EXPECT_GT(std::min(counts, categories), 2000);
}

TEST(PlainCells, AreSplitAlikeAtEveryLength) {
  std::mt19937 random(2);
  for (const char delimiter : {'\t', ',', ' '}) {
    CellSplitter splitter(delimiter);
    for (size_t trial = 0; trial < 1500; ++trial) {
      const std::string row =
          random_text(random, trial % 300, std::string("a\xe9") + delimiter, " \t\r!");
      std::vector<std::string_view> expected;
      for (size_t start = 0, end = 0; start <= row.size(); start = end + 1) {
        end = std::min(row.find(delimiter, start), row.size());
        expected.push_back(trim(std::string_view(row).substr(start, end - start)));
      }
      ASSERT_TRUE(std::ranges::equal(splitter.split(row), expected)) << row;
    }
  }
}

}  // namespace
}  // namespace flotilla

#include "flotilla/trainer/data/text/cell_splitter.h"

#include "flotilla/runtime/base/text.h"
#include "flotilla/tests/support/testing.h"
#include "flotilla/tests/trainer/data/random_text.h"

namespace flotilla {
namespace {

using Quotes = CellSplitter::Quotes;

std::vector<std::string> cells_of(std::string_view row, char delimiter = ',') {
  CellSplitter splitter(delimiter);
  const std::span<const std::string_view> cells = splitter.split(row);
  return {cells.begin(), cells.end()};
}

TEST(CellSplitter, PlainCellsAreSplitAlikeAtEveryLength) {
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

TEST(CellSplitter, AQuotedCellHoldsDelimitersQuotesAndLineBreaks) {
  EXPECT_THAT(cells_of(R"("a,b", " c " ,"",d,)"), ElementsAre("a,b", "c", "", "d", ""));
  EXPECT_THAT(cells_of(R"("""","a"",""b",",")"), ElementsAre("\"", R"(a","b)", ","));
  EXPECT_THAT(cells_of("\n\"a\nb\",c"), ElementsAre("a\nb", "c"));
  EXPECT_THAT(cells_of("\"a\tb\"\t\t\"c\"", '\t'), ElementsAre("a\tb", "", "c"));
}

TEST(CellSplitter, ManyCellsWithDoubledQuotesAllStayValid) {
  std::string row;
  for (int cell = 0; cell < 200; ++cell) row += R"("a""b",)";
  EXPECT_EQ(cells_of(row + R"("a""b")"), std::vector<std::string>(201, "a\"b"));
}

TEST(CellSplitter, AStrayQuoteIsTextIfTheRowEnds) {
  EXPECT_THAT(cells_of(R"(5" disk,"a,b")"), ElementsAre("5\" disk", "a,b"));
  CellSplitter splitter(',');
  EXPECT_EQ(splitter.scan(R"(5" disk,"a,b")"), Quotes::kClosed);
  EXPECT_EQ(splitter.scan(R"(5" disk,"a)"), Quotes::kMalformed);
}

TEST(CellSplitter, EveryDelimiterEndsACellIfTheQuotesAreOpenOrMalformed) {
  EXPECT_THAT(cells_of(R"("a"b,"c,d","e")"), ElementsAre("\"a\"b", "\"c", "d\"", "e"));
  EXPECT_THAT(cells_of(R"("a","b,c)"), ElementsAre("a", "\"b", "c"));
}

TEST(CellSplitter, AnOpenRowContinuesUntilItsQuoteCloses) {
  CellSplitter splitter(',');
  EXPECT_EQ(splitter.scan("a,b"), Quotes::kClosed);
  EXPECT_EQ(splitter.scan(R"(a,"b"")"), Quotes::kOpen);
  EXPECT_EQ(splitter.scan_continuation(""), Quotes::kOpen);
  EXPECT_EQ(splitter.scan_continuation(R"(c","d)"), Quotes::kOpen);
  EXPECT_EQ(splitter.scan_continuation(R"(c" ,d)"), Quotes::kClosed);
  EXPECT_EQ(splitter.scan_continuation(R"(c"d)"), Quotes::kMalformed);
  EXPECT_EQ(splitter.scan_continuation(R"(c",5" disk)"), Quotes::kMalformed);
}

}  // namespace
}  // namespace flotilla

#include "flotilla/trainer/data/batch_reader.h"

#include <cmath>

#include "flotilla/runtime/hash.h"
#include "flotilla/tests/support/testing.h"
#include "flotilla/trainer/data/streamed_lines.h"

namespace flotilla {
namespace {

Feed parse(const std::string& format, const std::string& text, bool labelled = true) {
  const TempFolder folder;
  StreamedLines lines({folder.write("data", text)});
  return BatchReader(lines, {format, 100, kFloat64, labelled}).next().value_or(Batch()).feed;
}

// The inputs of a criteo row: two numbers and two categories, and the rest missing.
std::string criteo_inputs() {
  return "3\t-1" + std::string(12, '\t') + "ab\tab" + std::string(24, '\t');
}

TEST(Libsvm, GivesTheSameRowsHoweverTheFileWasSaved) {
  for (const char* text :
       {"+1 3:1 -7:0.5\n-1\n0 18446744073709551615:2\n",
        "\xEF\xBB\xBF"
        "1 3:1 -7:0.5\r\n-1\r\n0 -1:2",
        "# made by a script\n\n 1.0\tqid:4  3:1.0 -7:5e-1 # note\n  \n-1 \n\xEF\xBB\xBF"
        "0 -1:+2\n\n"}) {
    const Feed feed = parse("libsvm", text);
    EXPECT_THAT(numbers_in(feed.at("label")), ElementsAre(1, 0, 0));
    EXPECT_THAT(numbers_in(feed.at("features")), ElementsAre(3, -7, -1));
    EXPECT_THAT(feed.at("features").offsets(), ElementsAre(0, 2, 2, 3));
    EXPECT_THAT(numbers_in(feed.at("features.values")), ElementsAre(1, 0.5, 2));
  }
}

TEST(Libsvm, ABadRowIsNamedWithItsCause) {
  for (const auto& bad :
       std::map<std::string, std::string>{{"2 1:1", "the label is '2'"},
                                          {"1:1", "the row has no label"},
                                          {"1 5", "'5' is not id:value"},
                                          {"1 x:1", "the id 'x'"},
                                          {"1 1:nan", "'nan' is not a finite number"},
                                          {"1 1:0,5", "'0,5' is not"},
                                          {"1 1:1e39", "'1e39' is not"},
                                          {"\x1b[2J 1:1", "the label is '\\x1b[2J'"}}) {
    EXPECT_FAILS(kBadData, "data, line 3: " + bad.second, parse("libsvm", "1 1:1\n\n" + bad.first));
  }
}

TEST(Criteo, ScalesNumbersAndHashesCategoriesByColumn) {
  const Feed feed = parse("criteo", "1\t" + criteo_inputs() + "\r\n");
  Numbers dense(13);
  dense[0] = std::log(4);
  dense[1] = -std::log(2);
  EXPECT_THAT(numbers_in(feed.at("dense")), Pointwise(DoubleNear(1e-15), dense));
  EXPECT_THAT(feed.at("C1").values<int64_t>(), ElementsAre(XXH3_64bits_withSeed("ab", 2, 0)));
  EXPECT_THAT(feed.at("C2").values<int64_t>(), ElementsAre(XXH3_64bits_withSeed("ab", 2, 1)));
  EXPECT_THAT(feed.at("C26").offsets(), ElementsAre(0, 0));
}

TEST(Criteo, QuotesAndASpareTabChangeNothing) {
  const Feed plain = parse("criteo", "1\t" + criteo_inputs());
  const Feed quoted = parse("criteo", "\"1\"\t\"3\"\t-1" + std::string(12, '\t') +
                                          "\"ab\"\tab\t\"\"" + std::string(24, '\t'));
  for (const auto& [name, tensor] : plain)
    EXPECT_EQ(numbers_in(quoted.at(name)), numbers_in(tensor)) << name;
}

TEST(Criteo, RowsToPredictNeedNoLabelButMustBeAlike) {
  const Feed feed = parse("criteo", criteo_inputs() + "\n" + std::string(38, '\t'), false);
  EXPECT_THAT(feed.at("C1").offsets(), ElementsAre(0, 1, 1));
  EXPECT_FAILS(kBadData, "line 1: the row has no label", parse("criteo", criteo_inputs()));
  EXPECT_FAILS(kBadData, "line 2: this line has 39 tab-separated cells, but others have 40",
               parse("criteo", "1\t" + criteo_inputs() + "\n" + criteo_inputs(), false));
  EXPECT_FAILS(kBadData, "but this line has 1", parse("criteo", "1,2,3"));
  EXPECT_FAILS(kBadData, "no header line", parse("criteo", "label\t" + criteo_inputs()));
}

}  // namespace
}  // namespace flotilla

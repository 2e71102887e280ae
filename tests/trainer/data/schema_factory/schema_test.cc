#include <algorithm>
#include <cmath>
#include <random>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/tests/support/data.h"

namespace flotilla {
namespace {

using Schemas = DataTest;

TEST_F(Schemas, ANumberAndItsLogarithmAreStandardised) {
  const DataSchema schema =
      schema_of("x,same,label\n-3,5,0\n,5,0\n7,5,1\n", {.dense = {"x", "s*"}, .dtype = kFloat64});
  const double log_mean = (std::log(8) - std::log(4)) / 2;
  const double log_deviation = (std::log(8) + std::log(4)) / 2;
  EXPECT_THAT(numbers_in(feed_of("x,same,label\n1,5,0\nNA,5,0\n1e30,5,0\n", schema).at("dense")),
              Pointwise(DoubleNear(1e-14), Numbers{-0.2, (std::log(2) - log_mean) / log_deviation,
                                                   0, 0, 0, 0, 0, 0, 10, 10, 0, 0}));
}

TEST_F(Schemas, TheLastRowCountsForScalingClassesAndSlots) {
  std::string text;
  for (int row = 0; row < workload(100'000, 3000); ++row) text += "label:a x:0.5\n";
  const DataSchema schema =
      schema_of(text + "label:b x:1.5 late:3\n", {.format = "slot", .loss = Loss::kSoftmax});
  EXPECT_THAT(schema.classes(), ElementsAre("a", "b"));
  const Feed feed = feed_of("label:a x:0.5 late:3\n", schema);
  EXPECT_NEAR(numbers_in(feed.at("dense")).at(0), -1 / std::sqrt(workload(100'000, 3000)), 1e-8);
  EXPECT_THAT(feed.at("ids.late").values<int64_t>(), ElementsAre(3));
}

TEST_F(Schemas, TheScalingHasTheSameBitsInAnyOrderOfTheRows) {
  Texts rows;
  for (const double x : random_numbers(3000, 1))
    rows.push_back(fmt::format("{},{},{}\n", 1.7e9 + 100 * x, std::exp(20 * x), x));
  const auto schema_text = [&] {
    return schema_of("time,amount,label\n" + join(rows, ""),
                     {.dense = {"time", "amount"}, .loss = Loss::kSquared})
        .serialize();
  };
  const std::string expected = schema_text();
  EXPECT_THAT(expected, ::testing::ContainsRegex("\"deviation\":5[78]\\."));
  std::mt19937 random(1);
  for (int round = 0; round < 3; ++round) {
    std::ranges::shuffle(rows, random);
    EXPECT_EQ(schema_text(), expected);
  }
}

TEST_F(Schemas, AGlobDoesNotTakeTheRowsNumbersForAnAmount) {
  std::string text = "Id,Item,I1,label\n";
  for (int row = 0; row < 200; ++row) text += fmt::format("{},{},{},1\n", row * row, row, row % 7);
  EXPECT_FAILS(kConfiguration, "also takes 'Id'", schema_of(text, {.dense = {"I*"}}));
  EXPECT_FAILS(kConfiguration, "also takes 'Item'",
               schema_of(text, {.dense = {"I*"}, .ignore = {"Id"}}));
  EXPECT_EQ(feed_of(text, {.dense = {"I*", "Item"}, .ignore = {"Id"}}).at("dense").shape()[1], 4);
}

TEST_F(Schemas, TheStoredFormReadsTheSameRows) {
  const std::string text = "x;\"c\"\"\xC3\xA9\";y\n0.1;a;cat\n0.7;b;dog\n1e-9;a;cat\n";
  const DataSchema schema =
      schema_of(text, {.label = "y", .dense = {"x"}, .loss = Loss::kSoftmax, .dtype = kFloat64});
  EXPECT_EQ(rows_of(text, DataSchema::parse(schema.serialize())), rows_of(text, schema));
  EXPECT_FAILS(kBadData, "not a data schema", DataSchema::parse("{"));
  EXPECT_FAILS(kBadData, "is malformed",
               DataSchema::parse(replaced(schema.serialize(), "\"width\":1", "\"width\":2")));
}

TEST_F(Schemas, RowsToPredictAreMatchedByNameAndNeedNoLabel) {
  const std::string text = "age,city,note,label\n31,Oslo,a,1\n7,Lima,b,0\n";
  const DataSchema schema = schema_of(text, {.dense = {"age"}, .ignore = {"note"}});
  const Texts expected = rows_of(text, schema, false);
  EXPECT_EQ(rows_of("City,extra,Age\nOslo,x,31\nLima,y,7\n", schema, false), expected);
  EXPECT_EQ(rows_of("31,Oslo,a\n7,Lima,b\n", schema.with_layout({.no_header = true}), false),
            expected);
  EXPECT_EQ(rows_of("Oslo:31\nLima:7\n",
                    schema.with_layout({.columns = {"city", "age"}, .delimiter = ':'}), false),
            expected);
}

TEST_F(Schemas, PositiveLabelsMakeAllOthersNegative) {
  const std::string text = "c,label\na,>50K\nb,<=50K\nc,other\n";
  const DataSchema schema = schema_of(text, {.positive = {">50k"}});
  EXPECT_THAT(numbers_in(feed_of(text, schema).at("label")), ElementsAre(1, 0, 0));
  EXPECT_FAILS(kBadData, "'>50K.' was not seen in training", rows_of("c,label\na,>50K.\n", schema));
  EXPECT_FAILS(kBadData, "the label '' is a missing value", rows_of("c,label\na,\n", schema));
  EXPECT_FAILS(kBadData, "name the positive labels with --positive", schema_of(text, {}));
}

TEST_F(Schemas, ClassesAreSortedAndAnUnseenOneIsNamed) {
  const std::string text = "c,label\na,10\nb,Cat\nc,2.0\nd,cat\n";
  const DataSchema schema = schema_of(text, {.loss = Loss::kSoftmax});
  EXPECT_THAT(schema.classes(), ElementsAre("2", "10", "Cat"));
  EXPECT_THAT(numbers_in(feed_of(text, schema).at("label")), ElementsAre(1, 2, 0, 2));
  EXPECT_FAILS(kBadData, "'dog' was not seen in training", rows_of("c,label\na,dog\n", schema));
}

TEST_F(Schemas, ANumericLabelIsStandardised) {
  const std::string text = "c,label\na,100\nb,300\n";
  const DataSchema schema = schema_of(text, {.loss = Loss::kSquared});
  EXPECT_THAT(numbers_in(feed_of(text, schema).at("label")), ElementsAre(-1, 1));
  EXPECT_EQ(schema.label_mean(), 200);
  EXPECT_EQ(schema.label_deviation(), 100);
}

TEST_F(Schemas, AWrongOptionListsTheColumns) {
  const std::string text = "a,b,y\n1,2,0\n";
  EXPECT_FAILS(kConfiguration, "with --label; the first row has 'a', 'b', 'y'",
               schema_of(text, {}));
  EXPECT_FAILS(kConfiguration, "--dense names 'c*', but the columns are 'a', 'b', 'y'",
               schema_of(text, {.label = "y", .dense = {"c*"}}));
  EXPECT_FAILS(kConfiguration, "no column is left",
               schema_of(text, {.label = "y", .ignore = {"*"}}));
  EXPECT_FAILS(kConfiguration, "matches 3 columns", schema_of(text, {.label = "?"}));
}

}  // namespace
}  // namespace flotilla

// Checks what each format's text means.
#include <xxhash.h>

#include "flotilla/runtime/base/hash.h"
#include "flotilla/tests/support/data.h"

namespace flotilla {
namespace {

using Formats = DataTest;
using Causes = std::map<std::string, std::string>;

// Returns a criteo row without its label. It has two numbers and two categories, and the other
// cells are empty.
std::string criteo_inputs() {
  return "3\t-1" + std::string(12, '\t') + "ab\tab" + std::string(24, '\t');
}

TEST_F(Formats, LibsvmKeepsItsIdsAndValues) {
  for (const char* text :
       {"+1 3:1 -7:0.5\n-1\n0 18446744073709551615:2\n",
        "# made by a script\n1.0\tqid:4  3:1.0 -7:5e-1 # note\n-1 \n0 -1:+2\n"}) {
    EXPECT_THAT(rows_of(text, {.format = "libsvm"}),
                ElementsAre("ids.features=3,-7 label=1 values.features=1,0.5",
                            "ids.features= label=0 values.features=",
                            "ids.features=-1 label=0 values.features=2"));
  }
}

TEST_F(Formats, ABadLibsvmRowIsNamedWithItsCause) {
  for (const auto& bad : Causes{{"2 1:1", "'label': the label '2'"},
                                {"1:1", "'label': the row has no label"},
                                {"1 5", "'features': '5' is not id:value"},
                                {"1 1:5:1", "'features': '1:5:1' is not id:value; libFFM"},
                                {"1 x:1", "'features': the id 'x'"},
                                {"1 1:inf", "'features': 'inf' is not a finite number"},
                                {"1 1:0,5", "'features': '0,5' has a comma"},
                                {"1 1:1e39", "'features': '1e39' is not"},
                                {"\x1b[2J 1:1", "'label': the label '\\x1b[2J'"}}) {
    EXPECT_FAILS(kBadData, "data, line 3, column " + bad.second,
                 rows_of("1 1:1\n\n" + bad.first, {.format = "libsvm"}));
  }
}

// Saved models depend on these ids.
TEST_F(Formats, CategoriesAreHashedWithTheirColumn) {
  const auto id = [](const std::string& column, const std::string& text) {
    return static_cast<int64_t>(
        XXH3_64bits_withSeed(text.data(), text.size(), XXH3_64bits(column.data(), column.size())));
  };
  const Feed criteo = feed_of("1\t" + criteo_inputs(), {.format = "criteo"});
  EXPECT_THAT(criteo.at("ids.c1").values<int64_t>(), ElementsAre(id("c1", "ab")));
  EXPECT_THAT(criteo.at("ids.c2").values<int64_t>(), ElementsAre(id("c2", "ab")));
  EXPECT_THAT(criteo.at("ids.c26").offsets(), ElementsAre(0, 0));

  const Feed csv = feed_of("User ID,tags,label\n7,a | b,1\n7.0,,0\n", {.multi_valued = {"tags"}});
  EXPECT_THAT(csv.at("ids.user_id").values<int64_t>(),
              ElementsAre(id("user_id", "7"), id("user_id", "7")));
  EXPECT_THAT(csv.at("ids.tags").values<int64_t>(), ElementsAre(id("tags", "a"), id("tags", "b")));
  EXPECT_THAT(csv.at("ids.tags").offsets(), ElementsAre(0, 2, 2));
}

TEST_F(Formats, CriteoRowsToPredictNeedNoLabelButMustBeAlike) {
  const std::string labelled = "1\t" + criteo_inputs() + "\n";
  const DataSchema schema = schema_of(labelled, {.format = "criteo"});
  const Texts rows = rows_of(criteo_inputs() + "\n" + std::string(38, '\t'), schema, false);
  EXPECT_THAT(rows, ElementsAre(rows_of(labelled, schema, false).at(0), HasSubstr("ids.c1= ")));
  EXPECT_FAILS(kBadData, "it may lack its label", rows_of(criteo_inputs(), schema));
  EXPECT_FAILS(kBadData, "line 2: there should be 40 cells",
               rows_of(labelled + criteo_inputs(), schema, false));
}

TEST_F(Formats, MultiSlotFollowsItsDescription) {
  const std::string slots = folder_.write("feed.prototxt", R"(name: "MultiSlotDataFeed"
    multi_slot_desc {
      slots { name: "click" type: "uint64" is_dense: false is_used: true }
      slots { name: "unused" type: "uint64" is_used: false }
      slots { name: "words" type: "uint64" is_used: true }
      slots { name: "place" type: "float" is_dense: true is_used: true shape: -1 shape: 2 }
    })");
  const std::string text = "1 1 1 9 2 5 18446744073709551615 2 -1 4\n1 0 1 9 0 2 1 2\n";
  const DataSchema schema = schema_of(text, {.format = "multislot", .slots_file = slots});
  EXPECT_THAT(rows_of(text, schema), ElementsAre("dense=-1,-1,1,1 ids.words=5,-1 label=1",
                                                 "dense=1,1,-1,-1 ids.words= label=0"));
  EXPECT_EQ(rows_of("1 9 0 2 1 2", schema, false), rows_of("1 0 1 9 0 2 1 2", schema, false));
  for (const auto& bad : Causes{{"1 1 1 9 3 5", "slot 3 should have 3 values"},
                                {"1 1 1 9", "there should be 4 slots"},
                                {"1 1 -1 9", "slot 2 should begin with its number"},
                                {"1 1 0 1 x 0", "column 'words': the id 'x'"}}) {
    EXPECT_FAILS(kBadData, bad.second, rows_of(bad.first, schema));
  }
  EXPECT_FAILS(kConfiguration, "either --slots or --columns",
               schema_of(text, {.format = "multislot"}));
  EXPECT_FAILS(kConfiguration, "not a data-feed prototxt",
               schema_of(text, {.format = "multislot", .slots_file = folder_ / "data"}));
}

TEST_F(Formats, SlotTextComesInAnyOrder) {
  EXPECT_THAT(rows_of("click:1 2:7 1:5 1:6 dense_feature:0.5 dense_feature:-2.5\n"
                      "dense_feature:1.5 2:-8 dense_feature:-4.5 click:0\n",
                      {.format = "slot"}),
              ElementsAre("dense=-1,-1,1,1 ids.1=5,6 ids.2=7 label=1",
                          "dense=1,1,-1,-1 ids.1= ids.2=-8 label=0"));
}

TEST_F(Formats, PaddleRecsOtherDialectsAreRefusedByName) {
  EXPECT_FAILS(kBadData, "reversed feasign:slot",
               schema_of("1:click 737395:1 210498:2\n", {.format = "slot"}));
  EXPECT_FAILS(kBadData, "feat_idx and feat_value",
               schema_of("feat_idx:3 feat_value:0.5 label:1\n", {.format = "slot"}));
}

TEST_F(Formats, SlotsFeedVariablesAsTheyAre) {
  const FreshDefaults defaults;
  const std::vector<Variable> use_var = {layers::data("y", {-1, 1}, kInt64),
                                         layers::data("x", {-1, 2}),
                                         layers::data("ids", {-1, 1}, kInt64, {.lod_level = 1})};
  const Texts expected = {"ids=4,5 x=0.5,300 y=7", "ids= x=0,0 y=2"};
  EXPECT_EQ(rows_of("1 7 2 0.5 300 2 4 5\n1 2 2 0 0 0\n", DataSchema::of_variables(use_var)),
            expected);
  EXPECT_EQ(
      rows_of("ids:4 x:0.5 x:300 y:7 ids:5\ny:2\n", DataSchema::of_variables(use_var, "slot")),
      expected);
  EXPECT_FAILS(kBadData, "column 'x': there are 1 values, but its variable takes 2",
               rows_of("1 7 1 0.5 0\n", DataSchema::of_variables(use_var)));
}

}  // namespace
}  // namespace flotilla

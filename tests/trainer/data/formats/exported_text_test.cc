// Text as programs export it gives the rows of a clean CSV file.
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/tests/support/data.h"

namespace flotilla {
namespace {

class ExportedText : public DataTest {
 protected:
  // Checks each form with a schema inferred from it, and with the clean text's schema.
  void expect_rows_of(const std::string& clean, const SchemaOptions& options,
                      const Texts& forms) const {
    const DataSchema schema = schema_of(clean, options);
    const Texts expected = rows_of(clean, schema);
    for (const std::string& form : forms) {
      SCOPED_TRACE(form);
      EXPECT_EQ(rows_of(form, options), expected);
      EXPECT_EQ(rows_of(form, schema), expected);
    }
  }

  const SchemaOptions priced_{.dense = {"price"}};
  const std::string sales_ = "label,price,shop\n1,4887,a\n0,2.5,b\n1,7,c\n";
};

TEST_F(ExportedText, AnyUsualDelimiterIsFoundAndRowNamesAreLeftOut) {
  expect_rows_of(
      sales_, priced_,
      {replaced(sales_, ",", "::"), replaced(sales_, ",", "\x01"), replaced(sales_, ",", " "),
       " label  price shop\n     1   4887    a\n     0    2.5  \"b\"\n 1 7 c\n",
       "   label  price shop\n0      1   4887    a\n1      0    2.5    b\n2  1 7 c\n",
       "\"label\",\"price\",\"shop\"\n\"x\",1,4887,\"a\"\n\"y\",0,2.5,b\n\"z\",1,7,c\n"});
  SchemaOptions named = priced_;
  named.layout.columns = {"label", "price", "shop"};
  const std::string body = sales_.substr(sales_.find('\n') + 1);
  expect_rows_of(body, named, {replaced(body, ",", "\x01"), replaced(body, ",", "::")});
  EXPECT_EQ(
      rows_of(replaced(sales_, ",", "<>"), {.dense = {"price"}, .layout = {.delimiter = "<>"}}),
      rows_of(sales_, priced_));
  EXPECT_FAILS(kBadData, "decimal comma",
               rows_of("label,price,shop\n1,4,5,a\n0,2,5,b\n1,7,0,c\n", priced_));
}

TEST_F(ExportedText, WideSpacesAndEverySpellingOfNanAreUnderstood) {
  expect_rows_of(sales_, priced_,
                 {replaced(sales_, "4887", "4\u00a0887"), replaced(sales_, "4887", "4\u202f887.0"),
                  replaced(sales_, ",", "\u00a0,\u00a0")});
  EXPECT_FAILS(kBadData, "plain number", rows_of(replaced(sales_, "4887", "48\u00a087"), priced_));
  expect_rows_of(replaced(sales_, "2.5", ""), priced_,
                 {replaced(sales_, "2.5", "-nan"), replaced(sales_, "2.5", "-nan(ind)"),
                  replaced(sales_, "2.5", "NA")});
}

TEST_F(ExportedText, SparksEscapesAndStrayQuotesInTsvAreText) {
  expect_rows_of(R"(label,title
1,"27"", black"
0,"the ""Oslo"""
1,C:\dir\
)",
                 {}, {R"(label,title
1,"27\", black"
0,"the \"Oslo\""
1,"C:\dir\"
)"});
  expect_rows_of("label,title,note\n1,\"\"\"Slim\",a\n0,27\",b\n1,\"\"\"x\",y\"\n0,\"\"\"z\",c\n",
                 {}, {"label\ttitle\tnote\n1\t\"Slim\ta\n0\t27\"\tb\n1\t\"x\ty\"\n0\t\"z\tc\n"});
  EXPECT_FAILS(kBadData, "each of those lines looks like a row",
               rows_of("label,title\n1,\"Slim\n0,27\"\n", SchemaOptions()));
}

TEST_F(ExportedText, AListMayBePrintedByAnyProgram) {
  const SchemaOptions listed{.multi_valued = {"tags"}};
  const auto file_with = [](const std::string& first, const std::string& second) {
    const auto cell = [](std::string text) {
      if (text.find('"') != text.npos) text = replaced(text, "\"", "\"\"");
      return '"' + text + '"';
    };
    return fmt::format("label,tags\n1,{}\n0,{}\n1,\n", cell(first), cell(second));
  };
  const Texts numbers = rows_of(file_with("1|22", "3"), listed);
  for (const char* list :
       {"1 22", "1^22", "1, 22", "1;22", "1\00222", "[1, 22]", "[ 1 22]", "[ 1. 22.]", "['1' '22']",
        "['1', None, \"22\"]", "{1,NULL,22}", "(1, 22)", "[np.int64(1), np.str_('22')]",
        "array([ 1, 22], dtype=int32)", "WrappedArray(1, 22)", "c(1, 22)", "[1\n 22]"})
    EXPECT_EQ(rows_of(file_with(list, "3"), listed), numbers) << list;

  const Texts words = rows_of(file_with("New York|it's \u00e9", "San Jos\u00e9"), listed);
  for (const auto& [first, second] : std::map<std::string, std::string>{
           {"New York,it's \u00e9", "San Jos\u00e9"},
           {"[New York, it's \u00e9]", "[San Jos\u00e9]"},
           {R"(["New York", "it's \u00e9"])", R"(["San Jos\u00e9"])"},
           {"['New York' 'it\\'s \u00e9']", "('San Jos\u00e9',)"},
           {"{\"New York\",\"it's \u00e9\"}", "{\"San Jos\u00e9\"}"}})
    EXPECT_EQ(rows_of(file_with(first, second), listed), words) << first;

  EXPECT_EQ(rows_of(file_with("[1, 22]", "[3]"), SchemaOptions()), numbers);
  EXPECT_NE(rows_of(file_with("[1, 22]", "[3]"), {.categorical = {"tags"}}), numbers);
  EXPECT_FAILS(kBadData, "was shortened", rows_of(file_with("[1 ... 22]", "[1 ... 3]"), listed));
}

TEST_F(ExportedText, SpellingsOfOneValueHaveOneIdAndNaIsACategory) {
  expect_rows_of("label,c\n1,true\n0,false\n1,7\n0,2024-03-01 12:00:00\n1,\n", {},
                 {"label,c\n1,True\n0,FALSE\n1,7.00\n0,2024-03-01T13:00:00.000+01:00\n1,null\n"});
  expect_rows_of("label,c\n1,100000\n0,25\n1,01:25:00.5\n0,01:25:00\n", {},
                 {"label,c\n1,1e+05\n0,2.5000e+01\n1,01:25:00.500000\n0,01:25:00.000\n"});
  EXPECT_THAT(feed_of("label,c\n1,NA\n0,N/A\n", SchemaOptions()).at("ids.c").offsets(),
              ElementsAre(0, 1, 1));
}

TEST_F(ExportedText, ASchemaOfVersion0KeepsItsIds) {
  const std::string text = "label,c,tags\n1,True,[a b]\n0,true,a b\n1,NA,a|b\n0,7.00,\n1,7.0,\n";
  const std::string current = schema_of(text, {.multi_valued = {"tags"}}).serialize();
  const Feed feed = feed_of(text, DataSchema::parse(replaced(current, ",\"version\":1", "")));
  const auto ids = [](const std::string& column, const Texts& texts) {
    std::vector<int64_t> all;
    for (const std::string& one : texts) all.push_back(hash_text(one, hash_text(column)));
    return all;
  };
  EXPECT_EQ(feed.at("ids.c").to_vector<int64_t>(), ids("c", {"True", "true", "7.00", "7"}));
  EXPECT_EQ(feed.at("ids.tags").to_vector<int64_t>(), ids("tags", {"[a b]", "a b", "a", "b"}));
}

TEST_F(ExportedText, LibsvmMayHaveWeightsAndMissingValues) {
  const SchemaOptions libsvm{.format = "libsvm"};
  const std::string clean = "1 3:1 7:0.5\n0 4:2\n";
  const std::string weighted = "1:1.0 3:1 7:0.5\n0:1 4:2\n";
  expect_rows_of(clean, libsvm, {weighted, "1 2:nan 3:1 7:0.5\n0 4:2 9:-nan\n"});
  EXPECT_EQ(rows_of(weighted, schema_of(weighted, libsvm), false),
            rows_of(clean, schema_of(clean, libsvm), false));
  EXPECT_THAT(rows_of("1:1 3:1\n", schema_of(clean, libsvm), false),
              ElementsAre(HasSubstr("ids.features=1,3")));
  EXPECT_FAILS(kBadData, "the weight '-2'", rows_of("1:-2 3:1\n", libsvm));
}

TEST_F(ExportedText, WhatIsNotLibsvmIsRefusedByName) {
  const DataSchema schema = schema_of("1 3:1\n", {.format = "libsvm"});
  EXPECT_FAILS(kBadData, "looks like CSV", rows_of(sales_, schema, false));
  EXPECT_FAILS(kBadData, "data' is not LIBSVM", rows_of("1\n1\n1\n1\n1\n", schema));
  folder_.write("set/train.txt", "1 3:1\n");
  folder_.write("set/train.txt.query", "1\n");
  EXPECT_FAILS(kBadData, "train.txt.query' is a side file",
               DataSchema::infer({{folder_ / "set"}}, {.format = "libsvm"}));
}

TEST_F(ExportedText, JsonLinesGiveTheRowsOfTheirCsvTwin) {
  const std::string json =
      R"({"label": 1, "price": 2, "user": {"id": 18446744073709551615}, "tags": ["a", 7], "at": [0.5, 1]}

{"tags": [], "label": false, "price": 1.5e1, "user": null, "at": [2, null], "late": "\u00e9"}
{"label": "yes", "price": NaN, "user": {"id": "x"}, "tags": "b"}
)";
  const std::string csv =
      "label,price,user.id,tags,at,user,late\n1,2,18446744073709551615,a|7,\"[0.5, 1]\",,\n"
      "0,15,,,\"[2, nan]\",,\u00e9\n1,,x,b,,,\n";
  const DataSchema twin = schema_of(csv, {.dense = {"price", "at"}, .multi_valued = {"tags"}});
  EXPECT_EQ(rows_of(json, {.format = "jsonl"}), rows_of(csv, twin));
  EXPECT_EQ(rows_of(json, twin), rows_of(csv, twin));
  EXPECT_FAILS(kConfiguration, "pass --format jsonl", schema_of(json, {.format = "csv"}));
  for (const char* bad : {R"({"label": 1, "price": 2)", R"({"label": 1} {"label": 0})", "[1]",
                          R"({"label": 1, "price": two})", R"({"label": 1,})"})
    EXPECT_FAILS(kBadData, "data, line 5: ", rows_of(json + bad, {.format = "jsonl"})) << bad;
}

TEST_F(ExportedText, PartitionFoldersGiveColumns) {
  const auto rows_under = [&](const std::string& path, const SchemaOptions& options) {
    const DataFiles files{{folder_ / path}};
    QueueDataset dataset(DataSchema::infer(files, options), {.files = files, .batch_size = 1});
    return batches_of(dataset);
  };
  folder_.write("run=7/logs/day=a%2Fb/0.csv", "label,shop\n1,x\n");
  folder_.write("run=7/logs/day=c/0.csv", "shop,label\ny,0\n");
  const Texts twin = rows_of("label,shop,day\n1,x,a/b\n0,y,c\n", SchemaOptions());
  EXPECT_EQ(rows_under("run=7/logs", {}), twin);
  folder_.write("hive/day=a%2Fb/000000_0", "1\001x\n");
  folder_.write("hive/day=c/000000_0", "0\001y\n");
  EXPECT_EQ(rows_under("hive", {.layout = {{"label", "shop"}}}), twin);
  EXPECT_EQ(rows_under("run=7/logs/day=c", {}), rows_of("label,shop\n0,y\n", SchemaOptions()));
}

TEST_F(ExportedText, ManySlotsOfFewIdsAreNotTakenForReversedText) {
  std::string row = "click:1";
  for (int slot = 0; slot < 300; ++slot) row += fmt::format(" s{}:{}", slot, slot % 3);
  EXPECT_EQ(feed_of(row, {.format = "slot"}).size(), 301);
}

}  // namespace
}  // namespace flotilla

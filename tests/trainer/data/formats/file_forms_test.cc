// Files as people save them give the rows of a clean one, or a message that names the cause.
#include "flotilla/runtime/base/fail.h"
#include "flotilla/tests/support/data.h"
#include "flotilla/trainer/data/text/line_reader.h"

namespace flotilla {
namespace {

using Forms = std::map<std::string, std::string>;

constexpr const char* kByteOrderMark = "\xEF\xBB\xBF";

struct Sample {
  SchemaOptions options;
  std::string text;
};

std::vector<Sample> one_of_each_format() {
  const std::string criteo = "\t3\t-1" + std::string(12, '\t') + "ab\tcd" + std::string(24, '\t');
  return {{{.dense = {"age"}}, "age,city,label\n31,Oslo,1\n,Lima,0\n7.5,,1\n"},
          {{.format = "tsv"}, "city\tlabel\nOslo\t1\nLima, Peru\t0\n\t1\n"},
          {{.format = "criteo"}, "1" + criteo + "\n0" + criteo + "x\n1" + criteo + "\n"},
          {{.format = "libsvm"}, "1 3:1 7:0.5\n0\n1 9:2\n"},
          {{.format = "libfm", .loss = Loss::kSquared}, "4.5 0:1 7:1\n2 1:1\n3 0:1\n"},
          {{.format = "multislot", .layout = {{"label", "a", "b"}}},
           "1 1 2 5 6 0\n1 0 0 1 7\n1 1 1 5 1 8\n"},
          {{.format = "slot"}, "click:1 a:5 a:6 x:0.5\nclick:0 b:7\nclick:1 a:5 b:8 x:1.5\n"}};
}

class FileForms : public DataTest {
 protected:
  // Checks each form twice: with a schema inferred from it, and with the clean text's schema.
  void expect_same_rows(const Sample& clean, const Forms& forms) const {
    const DataSchema schema = schema_of(clean.text, clean.options);
    const Texts expected = rows_of(clean.text, schema);
    ASSERT_EQ(expected.size(), 3);
    for (const auto& [name, text] : forms) {
      SCOPED_TRACE(clean.options.format + ", " + name);
      EXPECT_EQ(rows_of(text, clean.options), expected);
      EXPECT_EQ(rows_of(text, schema), expected);
    }
  }

  Texts piped(const std::string& path, const std::string& command) const {
    QueueDataset dataset(schema_, {.files = {{path}, command}, .batch_size = 1});
    return batches_of(dataset);
  }

  const Sample csv_ = one_of_each_format().front();
  const DataSchema schema_ = schema_of(csv_.text, csv_.options);
};

TEST_F(FileForms, EveryFormatReadsTheSameHoweverItsLinesWereSaved) {
  for (const Sample& clean : one_of_each_format()) {
    const std::string& text = clean.text;
    expect_same_rows(
        clean, {{"CRLF", replaced(text, "\n", "\r\n")},
                {"CR", replaced(text, "\n", "\r")},
                {"byte order mark", kByteOrderMark + text},
                {"no last newline", text.substr(0, text.size() - 1)},
                {"blank lines", "\n" + replaced(text, "\n", "\n\n  \n")},
                {"spaces at the ends", " " + replaced(text, "\n", " \n ")},
                {"gzip", gzipped(text)},
                {"gzip in two members", gzipped(text.substr(0, 9)) + gzipped(text.substr(9))}});
  }
}

TEST_F(FileForms, CsvReadsTheSameHoweverItsCellsWereSaved) {
  const std::string& text = csv_.text;
  expect_same_rows(
      csv_, {{"spaces round cells", replaced(text, ",", " , ")},
             {"quotes",
              "\"age\",\"city\",\"label\"\n\"31\", \"Oslo\" ,\"1\"\n\"\",\"Lima\",0\n7.5,\"\",1\n"},
             {"semicolons", replaced(text, ",", ";")},
             {"tabs", replaced(text, ",", "\t")},
             {"bars", replaced(text, ",", "|")},
             {"another letter case", replaced(text, "age,city,label", "AGE,City,Label")},
             {"a title", "Visitors, by city\nExported on Monday\n\n" + text},
             {"a spreadsheet's title", "Visitors,,\n,,\n" + text + ",,\n"},
             {"Excel's separator line", "sep=;\n" + replaced(text, ",", ";")},
             {"a spare comma", replaced(text, "\n", ",\n")},
             {"columns in another order", "label,city,age\n1,Oslo,31\n0,Lima,\n1,,7.5\n"},
             {"a data frame's index", ",age,city,label\n0,31.0,Oslo,1\n1,,Lima,0\n2,7.5,,1\n"},
             {"two files joined",
              replaced(text, "7.5", kByteOrderMark + std::string("age,city,label\n7.5"))},
             {"two files joined, one with quotes",
              replaced(text, "7.5", "\"age\",\"city\",\"label\"\n7.5")},
             {"missing as ?", "age,city,label\n31,Oslo,1\n?,Lima,0\n7.5,?,1\n"},
             {"missing as NA", "age,city,label\n31,Oslo,1\nNA,Lima,0\n7.5,null,1\n"},
             {"labels -1 and +1", "age,city,label\n31,Oslo,+1\n,Lima,-1\n7.5,,1.0\n"},
             {"labels as words", "age,city,label\n31,Oslo,Yes\n,Lima,FALSE\n7.5,,true\n"}});
}

TEST_F(FileForms, QuotedCellsHoldSeparatorsQuotesAndLineBreaks) {
  const std::string commas = "city,label\n\"Lima, \"\"Peru\"\"\",1\n\"Old\n\nTown\",0\n\"a;b\",1\n";
  expect_same_rows({{}, commas},
                   {{"CRLF", replaced(commas, "\n", "\r\n")},
                    {"tabs", "city\tlabel\nLima, \"Peru\"\t1\n\"Old\n\nTown\"\t0\na;b\t1\n"}});
  EXPECT_FAILS(kBadData, "line 6, column 'label'",
               rows_of(replaced(commas, "b\",1", "b\",7"), SchemaOptions()));
}

TEST_F(FileForms, AFileWithNoHeaderTakesItsNamesFromTheOptions) {
  const std::string body = csv_.text.substr(csv_.text.find('\n') + 1);
  expect_same_rows({{.dense = {"age"}, .layout = {{"age", "city", "label"}}}, csv_.text},
                   {{"no header", body}, {"semicolons", replaced(body, ",", ";")}});
  const Feed feed = feed_of(body, {.label = "c2", .dense = {"c0"}, .layout = {.no_header = true}});
  EXPECT_THAT(numbers_in(feed.at("label")), ElementsAre(1, 0, 1));
  EXPECT_THAT(feed.at("ids.c1").offsets(), ElementsAre(0, 1, 2, 2));
  EXPECT_FAILS(kConfiguration, "pass --columns or --no-header", schema_of(body, csv_.options));
  EXPECT_FAILS(kBadData, "pass --no-header or --columns", rows_of(body, schema_));
}

TEST_F(FileForms, WhatIsAmbiguousNamesItsCause) {
  const std::string head = "age,city,label\n1,Oslo,0\n";
  for (const auto& form :
       Forms{{"line 2, column 'age': '7,5' has a comma", "age;city;label\n7,5;Oslo;1\n"},
             {"a number cannot have a decimal comma", head + "7,5,Oslo,1\n"},
             {"if it is UTF-16", std::string("\xFF\xFE"
                                             "a\0g\0e\0",
                                             8)},
             {"line 3, column 'city': 'Malm\\xf6' is not in UTF-8", head + "1,Malm\xF6,1\n"},
             {"line 3, column 'label': the label 'maybe' is not", head + "1,Oslo,maybe\n"},
             {"line 3: a quote opens here", head + "1,\"Oslo,1\n2,Lima,0\n"},
             {"line 3: a quote opens here and closes on line 5",
              head + "1,\"Oslo,1\n2,Lima,0\n3,tv 32\",1\n"},
             {"line 3: here is a second header", head + "label,city,age\n1,Lima,0\n"},
             {"line 1: there is no column 'city'", "age,town,label\n1,Oslo,0\n"},
             {"two columns are called 'city'", "age,city,City,label\n1,Oslo,Lima,0\n"},
             {"the limit of 16 MiB", head + std::string(kLongestLine + 1, 'x')}}) {
    EXPECT_FAILS(kBadData, form.first, rows_of(form.second, schema_));
  }
  EXPECT_FAILS(kBadData, "two columns are called 'City'",
               schema_of("city,City,label\nOslo,Lima,0\n", {}));
}

TEST_F(FileForms, AHeaderWithAMisnamedColumnIsNotScoredAsARow) {
  const DataSchema schema = schema_of("ann,news,1\n", {.layout = {{"user", "site", "label"}}});
  EXPECT_FAILS(kBadData, "there is no column 'user'",
               rows_of("site,user_id\nnews,ann\n", schema, false));
}

TEST_F(FileForms, GzipThatIsCutAnywhereOrDamagedIsAnError) {
  std::string packed = gzipped(csv_.text);
  for (size_t size = 2; size < packed.size(); ++size)
    EXPECT_FAILS(kBadData, "cut short", rows_of(packed.substr(0, size), schema_)) << size;
  EXPECT_FAILS(kBadData, "cut short", piped(folder_.write("empty.gz", ""), ""));
  packed[packed.size() - 6] ^= 1;
  EXPECT_FAILS(kBadData, "is damaged", rows_of(packed, schema_));
}

TEST_F(FileForms, APipeCommandGivesTheRowsOrAnError) {
  const Texts expected = rows_of(csv_.text, schema_);
  const std::string path = folder_.write("it's $(touch x); odd", replaced(csv_.text, ",", "@"));
  EXPECT_EQ(piped(path, "tr @ ,"), expected);
  EXPECT_EQ(piped(path, "tr @ , <\"$1\""), expected);
  EXPECT_EQ(
      piped("store://" + folder_.write("packed", gzipped(csv_.text)), "cat \"${1#store://}\""),
      expected);
  EXPECT_FAILS(kBadData, "exit status 3", piped(path, "tr @ ,; exit 3"));
  EXPECT_FAILS(kBadData, "exit status 1", piped(path, "false | cat"));
  EXPECT_FAILS(kBadData, "signal 9", piped(path, "tr @ ,; kill -9 $$"));
}

}  // namespace
}  // namespace flotilla

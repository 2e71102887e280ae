// A survey gives the same result on any number of threads.
#include "flotilla/trainer/data/schema_factory/survey.h"

#include <random>

#include "flotilla/tests/support/testing.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/rows/batch_builder.h"
#include "flotilla/trainer/data/schema_factory/infer_schema.h"

namespace flotilla {
namespace {

class Surveys : public ::testing::Test {
 protected:
  // The rows are long, so that a few thousand make many chunks. Row n is on line n + 2.
  static std::string rows_with(const std::map<int, std::string>& odd_rows) {
    std::mt19937 random(5);
    std::string text = "shop,price,note,label\n";
    for (int row = 0; row < 3000; ++row) {
      const std::string shop = random() % 3 == 0 ? "" : fmt::format("s{}", random() % 500);
      text += odd_rows.contains(row)
                  ? odd_rows.at(row)
                  : fmt::format("{},{},{:x<1000},c{}\n", shop,
                                static_cast<double>(random() % 9999) * 0.37, "", row / 700);
    }
    return text;
  }

  Survey survey_of(const std::string& text, const SurveyOptions& options) const {
    const SchemaOptions roles{
        .format = "csv", .dense = {"price"}, .ignore = {"note"}, .loss = Loss::kSoftmax};
    Schema schema = SchemaAccess::of(
        draft_schema(list_files({{folder_.write("clean", rows_with({}))}}), roles));
    schema.mutable_label()->clear_values();
    return survey_files(list_files({{folder_.write("rows", text)}}), schema, options);
  }

  TempFolder folder_;
};

TEST_F(Surveys, ThreadsChangeNothingEvenAmongBadRows) {
  std::map<int, std::string> bad_rows;
  for (int row = 1000; row < 3000; row += 2) bad_rows[row] = "s1,cheap,,c0\n";
  const std::string text = rows_with(bad_rows);
  const Survey alone = survey_of(text, {.threads = 1});
  EXPECT_EQ(alone.rows, 2000);
  EXPECT_EQ(alone.labels.size(), 5);
  EXPECT_NEAR(alone.profiles().front().present(), 2000 * 2 / 3.0, 100);
  for (const int threads : {2, 5}) {
    const Survey shared = survey_of(text, {.threads = threads});
    EXPECT_EQ(shared.message().DebugString(), alone.message().DebugString());
    EXPECT_EQ(shared.bad_rows, 1000);
    EXPECT_THAT(shared.first_error, HasSubstr("line 1002,"));
  }
}

TEST_F(Surveys, TalliedCountsGiveWhatAddingEachNumberGives) {
  std::mt19937 random(3);
  std::string text = "shop,price,note,label\n";
  Moments numbers;
  Moments logs;
  ColumnProfiler column(kStoredSampleSize);
  for (int row = 0; row < 5000; ++row) {
    const double price = (static_cast<double>(random() % 700) - 20) / 2;
    text += fmt::format("s,{},,c0\n", price);
    numbers.add(price);
    logs.add(cached_signed_log(price));
    column.add_number(price);
    column.end_row();
  }
  const Survey survey = survey_of(text, {});
  EXPECT_EQ(survey.numbers.at(0).message().DebugString(), numbers.message().DebugString());
  EXPECT_EQ(survey.numbers.at(1).message().DebugString(), logs.message().DebugString());
  EXPECT_EQ(survey.profiles().at(1).DebugString(), column.profile().DebugString());
}

TEST_F(Surveys, TheFirstFaultIsTheOneThatIsThrown) {
  const std::string open_quote = "\"s1,1,,c0\n";
  for (const int threads : {1, 4}) {
    const SurveyOptions options{.skips_bad_rows = false, .threads = threads};
    std::map<int, std::string> faults = {{2999, open_quote}};
    EXPECT_FAILS(kBadData, "line 3001:", survey_of(rows_with(faults), options));
    for (const int row : {2998, 2700, 1100, 900}) {
      faults[row] = "s1,cheap,,c0\n";
      EXPECT_FAILS(kBadData, fmt::format("line {},", row + 2),
                   survey_of(rows_with(faults), options));
    }
  }
}

}  // namespace
}  // namespace flotilla

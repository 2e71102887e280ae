// Checks the parsers, and the sharing of rows among trainers, on seeded random files.
#include <algorithm>
#include <random>
#include <regex>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/random.h"
#include "flotilla/tests/support/data.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/rows/row_parser.h"
#include "flotilla/trainer/data/rows/shuffled_rows.h"
#include "flotilla/trainer/data/rows/spooled_rows.h"

namespace flotilla {
namespace {

class RandomFiles : public DataTest {
 protected:
  size_t below(size_t end) { return random_() % end; }
  std::string one_of(const Texts& texts) { return texts[below(texts.size())]; }

  // Returns text that may need quotes. Its ends are not spaces, and it never spells a missing
  // value.
  std::string awkward_text() {
    std::string text = "x";
    for (size_t left = below(6); left > 0; --left)
      text += one_of({",", ";", "\t", "\"", "\n", "\n\n", " ", "\xC3\xA9", "1", "\\", "'"});
    // A line that starts with a label and a delimiter would be a row with a stray quote in it.
    return std::regex_search(text, std::regex("\n[ \t\"]*1+[ \"]*[,;\t]")) ? awkward_text()
                                                                           : text + "y";
  }

  std::string as_cell(const std::string& text, const std::string& ending) {
    if (text.find_first_of(",;\t\"\n") == std::string::npos && below(2) == 0) return text;
    std::string cell = one_of({"", " "}) + '"';
    for (const char c : text) cell += c == '\n' ? ending : std::string(c == '"' ? 2 : 1, c);
    return cell + '"' + one_of({"", " "});
  }

  // Returns a file whose rows are a label and a text. Appends each row's text to `cells`, and its
  // line number to `lines`.
  std::string random_csv(size_t rows, Texts& cells, std::vector<int64_t>& lines) {
    const std::string ending = one_of({"\n", "\r\n", "\r"});
    const std::string delimiter = one_of({",", ";", "\t"});
    std::string text = one_of({"", "\xEF\xBB\xBF"}) + "label" + delimiter + "text";
    for (size_t row = 0; row < rows; ++row) {
      text += below(4) == 0 ? ending + ending : ending;
      lines.push_back(1 + std::ranges::count(text, ending.back()));
      cells.push_back(awkward_text());
      text += "1" + delimiter + as_cell(cells.back(), ending);
    }
    return text + one_of({"", ending});
  }

  std::mt19937_64 random_{1};
};

TEST_F(RandomFiles, CsvCellsComeBackAsTheyWereWritten) {
  for (int round = 0; round < 300; ++round) {
    Texts cells;
    std::vector<int64_t> lines;
    const std::string text = random_csv(1 + below(8), cells, lines);
    std::vector<int64_t> ids;
    for (const std::string& cell : cells)
      ids.push_back(static_cast<int64_t>(hash_text(cell, hash_text("text"))));
    ASSERT_EQ(feed_of(text, SchemaOptions()).at("ids.text").to_vector<int64_t>(), ids) << text;
  }
}

TEST_F(RandomFiles, IdsComeBackFromEveryFormatThatKeepsThem) {
  for (int round = 0; round < 100; ++round) {
    std::map<std::string, std::string> texts;
    std::vector<int64_t> ids;
    std::vector<int64_t> offsets = {0};
    for (size_t rows = 1 + below(6); rows > 0; --rows) {
      const size_t count = ids.empty() ? 1 : below(5);
      texts["libsvm"] += "1";
      texts["multislot"] += fmt::format("1 1 {}", count);
      texts["slot"] += "label:1";
      for (size_t i = 0; i < count; ++i) {
        const uint64_t id = random_() >> (below(2) * below(64));
        ids.push_back(static_cast<int64_t>(id));
        const std::string word = below(2) == 0 ? std::to_string(id) : std::to_string(ids.back());
        const std::string gap = one_of({" ", "  ", "\t"});
        texts["libsvm"] += fmt::format("{}{}:1", gap, word);
        texts["multislot"] += gap + word;
        texts["slot"] += fmt::format("{}features:{}", gap, word);
      }
      offsets.push_back(std::ssize(ids));
      for (auto& [format, text] : texts) text += '\n';
    }
    for (const auto& [format, text] : texts) {
      SchemaOptions options{format};
      if (format == "multislot") options.layout.columns = {"label", "features"};
      const Tensor read = feed_of(text, options).at("ids.features");
      ASSERT_EQ(read.to_vector<int64_t>(), ids) << text;
      ASSERT_THAT(read.offsets(), ::testing::ElementsAreArray(offsets)) << text;
    }
  }
}

TEST_F(RandomFiles, DamagedTextGivesFiniteRowsOrNamesItsFile) {
  const std::string criteo = "1\t3" + std::string(13, '\t') + "ab" + std::string(25, '\t') + "\n";
  const std::vector<std::pair<SchemaOptions, std::string>> samples = {
      {{.dense = {"x"}}, "x,c,label\n1.5,\"a,b\",1\n-2,b,0\n"},
      {{"criteo"}, criteo + criteo},
      {{"libsvm"}, "1 3:1 7:0.5\n0 2:1\n"},
      {{.format = "multislot", .layout = {{"label", "a"}}}, "1 1 2 5 6\n1 0 1 7\n"},
      {{"slot"}, "click:1 a:5 x:0.5\nclick:0 a:7 x:2.5\n"}};
  for (const auto& [options, clean] : samples) {
    const DataSchema schema = schema_of(clean, options);
    for (int round = 0; round < 200; ++round) {
      std::string text = clean;
      for (size_t left = 1 + below(3); left > 0; --left) {
        text.replace(
            below(text.size()), below(3),
            one_of({"", "\"", ",", ":", "\t", " ", "\n", "-", "e99", "nan", "\xFF", "4294967295"}));
      }
      try {
        for (const std::string& row : rows_of(text, schema))
          ASSERT_THAT(row, ::testing::Not(::testing::ContainsRegex("nan|inf"))) << text;
      } catch (const Error& error) {
        ASSERT_EQ(error.code(), ErrorCode::kBadData) << text;
        ASSERT_THAT(error.what(), HasSubstr(folder_ / "data")) << text;
      }
    }
  }
}

TEST_F(RandomFiles, EachRowGoesToExactlyOneTrainerAndKnowsItsLine) {
  const ReadingPlan plan{SchemaAccess::of(schema_of("label,text\n1,a\n", {})), true, {1}};
  for (int round = 0; round < workload(150, 45); ++round) {
    SCOPED_TRACE(round);
    DataFiles files;
    Texts expected;
    for (size_t left = 1 + below(3); left > 0; --left) {
      Texts cells;
      std::vector<int64_t> lines;
      const std::string text = random_csv(below(round % 15 == 0 ? 1500 : 12), cells, lines);
      files.paths.push_back(
          folder_.write(std::to_string(left), below(5) == 0 ? gzipped(text) : text));
      for (size_t i = 0; i < cells.size(); ++i)
        expected.push_back(fmt::format("{} {} {}", files.paths.back(), lines[i], cells[i]));
    }
    const auto opener =
        std::make_shared<FileOpener>(files, plan, std::stop_token(), 1 + below(100));
    const RowIndex index(*opener, nullptr);
    const int trainers = 1 + static_cast<int>(below(7));
    const auto read_all = [&](int64_t buffer) {
      Texts found;
      RowParser parser(plan);
      Row row;
      for (int rank = 0; rank < trainers; ++rank) {
        const Share share{rank, trainers};
        const int64_t total = index.row_count();
        std::unique_ptr<RawRows> rows = std::make_unique<FileRows>(
            opener, index.spans({{{share.begin(total), share.end(total)}}}));
        const std::vector<RowRun> stripes = rows_of_share(share, total, /*is_striped=*/true);
        const auto spool = SpooledRows::copy_of(opener, index, stripes);
        const auto open_lane = [&](const std::vector<RowRun>& lane) -> std::unique_ptr<RawRows> {
          if (!index.is_seekable()) return spool->read(lane);
          return std::make_unique<FileRows>(opener, index.spans(lane));
        };
        // With so few bytes, some of the buffer's rows wait in its file.
        if (buffer != 0) {
          rows = std::make_unique<ShuffledRows>(lanes_across(stripes, Random(round)), open_lane,
                                                buffer, Random(round), /*buffer_bytes=*/50);
        }
        const size_t before = found.size();
        while (const std::optional<RawRow> text = rows->next()) {
          parser.parse(*text, row);
          found.push_back(
              fmt::format("{} {} {}", text->format->file_name(), text->line, row.kept.at(0)));
        }
        EXPECT_NEAR(found.size() - before, static_cast<double>(expected.size()) / trainers, 0.99);
      }
      return found;
    };
    ASSERT_EQ(read_all(0), expected);
    Texts shuffled = read_all(1 + below(20));
    std::ranges::sort(shuffled);
    std::ranges::sort(expected);
    ASSERT_EQ(shuffled, expected);
  }
}

}  // namespace
}  // namespace flotilla

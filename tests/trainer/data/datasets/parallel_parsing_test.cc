#include "flotilla/trainer/data/datasets/parallel_parsing.h"

#include <numeric>
#include <thread>

#include "flotilla/tests/support/testing.h"
#include "flotilla/trainer/data/files/input_files.h"

namespace flotilla {
namespace {

// Files of one format, in which each row's only id is its number, and every third is positive.
class ParallelParsingTest : public ::testing::Test {
 protected:
  static constexpr int64_t kRows = 1000;
  static constexpr int64_t kBatchRows = 7;

  // Fills `ids_` from the batches, until `most_batches` have come. Returns the labels' counts.
  std::map<std::string, int64_t> parse(std::optional<int64_t> bad_row,
                                       int64_t most_batches = kRows) {
    std::array<std::string, 2> texts;
    for (int64_t row = 0; row < kRows; ++row) {
      const bool is_bad = bad_row && row >= *bad_row;
      texts[row * 2 / kRows] +=
          fmt::format("{} {}:{}\n", row % 3 == 0 ? 1 : 0, row, is_bad ? "x" : "1");
    }
    const DataFiles sample{{folder_.write("sample", "0 1:1\n1 2:1\n")}};
    const ReadingPlan plan{SchemaAccess::of(DataSchema::infer(sample, {.format = "libsvm"}))};
    FileRows rows(list_files({{folder_.write("a", texts[0]), folder_.write("b", texts[1])}}), plan);
    BatchQueue queue;
    std::map<std::string, int64_t> counts;
    std::jthread reader([&] {
      try {
        counts = parse_batches_in_parallel([&] { return rows.next(); }, plan, kBatchRows, 4, queue);
        queue.close(nullptr);
      } catch (...) {
        queue.close(std::current_exception());
      }
    });
    for (std::optional<Batch> batch; most_batches-- > 0 && (batch = queue.pop());) {
      EXPECT_EQ(batch->rows, std::min(kBatchRows, kRows - std::ssize(ids_)));
      std::ranges::copy(batch->feed.at("ids.features").values<int64_t>(), std::back_inserter(ids_));
    }
    queue.cancel();
    reader.join();
    return counts;
  }

  void expect_first_rows(int64_t count) const {
    std::vector<int64_t> expected(count);
    std::iota(expected.begin(), expected.end(), 0);
    EXPECT_EQ(ids_, expected);
  }

  TempFolder folder_;
  std::vector<int64_t> ids_;
};

TEST_F(ParallelParsingTest, GivesEveryRowInOrderAndCountsTheLabels) {
  EXPECT_EQ(parse(std::nullopt), (std::map<std::string, int64_t>{{"0", 666}, {"1", 334}}));
  expect_first_rows(kRows);
}

TEST_F(ParallelParsingTest, TheFirstBadRowFailsAfterTheBatchesBeforeIt) {
  EXPECT_FAILS(kBadData, "b, line 204", parse(703));
  expect_first_rows(700);
}

TEST_F(ParallelParsingTest, EndsWhenTheQueueIsCancelled) {
  parse(std::nullopt, 3);
  expect_first_rows(3 * kBatchRows);
}

}  // namespace
}  // namespace flotilla

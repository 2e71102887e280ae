// A pass that goes on from a position gives just the rows that the whole pass has after it.
#include <random>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/tests/support/data.h"
#include "flotilla/trainer/data/datasets/holdout_dataset.h"

namespace flotilla {
namespace {

class Seeking : public DataTest {
 protected:
  static std::string numbered_rows(int64_t first, int64_t end) {
    std::string text;
    for (int64_t row = first; row < end; ++row) text += fmt::format("1 {}\n", row);
    return text;
  }

  Numbers rows_after(int64_t used, const DatasetOptions& options, double holdout = 0) const {
    HoldoutDataset dataset(schema_, options);
    if (holdout != 0) dataset.hold_out(holdout);
    dataset.seek({.epoch = 1, .rows = used});
    Numbers rows;
    const PassSummary summary = dataset.for_each_batch([&](const Batch& batch) {
      std::ranges::copy(numbers_in(batch.feed.at("number")), std::back_inserter(rows));
    });
    EXPECT_EQ(summary.rows, used + std::ssize(rows));
    return rows;
  }

  const DataSchema schema_ = DataSchema::of_variables({layers::data("number", {-1, 1})});
};

TEST_F(Seeking, GivesTheRestOfThePassWhateverTheFilesAndTheOrder) {
  for (uint64_t seed = 0; seed < workload(60, 12); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
    DatasetOptions options{.seed = seed,
                           .shuffle_buffer = std::array{0, 1, 7, 300, 5000, 100'000}[seed % 6]};
    for (int64_t files = 1 + below(3), rows = 0; files > 0; --files) {
      const int64_t first = std::exchange(rows, rows + 1 + below(below(2) == 0 ? 50 : 9000));
      const std::string text = numbered_rows(first, rows);
      options.files.paths.push_back(
          folder_.write(fmt::format("{}-{}", seed, files), below(4) == 0 ? gzipped(text) : text));
    }
    const double holdout = below(2) == 0 ? 0 : 0.2;
    const Numbers all = rows_after(0, options, holdout);
    const int64_t count = std::ssize(all);
    for (const int64_t used : {below(count + 1), below(count + 1), count - below(count + 1) / 50})
      ASSERT_EQ(rows_after(used, options, holdout), Numbers(all.begin() + used, all.end())) << used;
    EXPECT_EQ(rows_after(count, options, holdout), Numbers());
    EXPECT_THAT([&] { rows_after(count + 1, options, holdout); },
                ::testing::ThrowsMessage<Error>(
                    HasSubstr(fmt::format("the pass has only {} rows", count))));
  }
}

TEST_F(Seeking, DoesNotParseTheRowsBeforeThePosition) {
  const DataFiles good = file_of(numbered_rows(0, 1000));
  for (const int64_t shuffle_buffer : {0, 16}) {
    const Numbers all = rows_after(0, {.files = good, .shuffle_buffer = shuffle_buffer});
    const auto spoilt = static_cast<int64_t>(all[10]);
    const DataFiles bad{{folder_.write(
        "bad", numbered_rows(0, spoilt) + "1 bad\n" + numbered_rows(spoilt + 1, 1000))}};
    const DatasetOptions options{.files = bad, .shuffle_buffer = shuffle_buffer};
    EXPECT_THROW(rows_after(10, options), Error);
    EXPECT_EQ(rows_after(11, options), Numbers(all.begin() + 11, all.end()));
  }
}

}  // namespace
}  // namespace flotilla

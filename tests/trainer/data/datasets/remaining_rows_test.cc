// An epoch's rows are each used once, however often the number of trainers changes within it.
#include <random>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/tests/support/data.h"
#include "flotilla/tests/support/thread_cluster.h"

namespace flotilla {
namespace {

class OtherTrainers : public ::testing::Test {
 protected:
  static constexpr int kGoodRows = 90;

  // Each row's label is its number. Every tenth row is followed by a bad one.
  OtherTrainers() {
    std::string text;
    for (int row = 0; row < kGoodRows; ++row)
      text += fmt::format("1 {}\n{}", row, row % 10 == 0 ? "bad\n" : "");
    files_.paths = {folder_.write("rows", text)};
  }

  using Loop = std::function<void(Fleet&, const DataSchema&)>;

  void run(int trainers, const Loop& loop) const {
    ThreadCluster(1, trainers).run([&](Fleet& fleet) {
      const Variable number = layers::data("number", {-1, 1});
      fleet.distributed_optimizer(SGD()).minimize(layers::mean(layers::fc(number, 1)));
      fleet.keep_checkpoints({.folder = folder_ / "checkpoints"});
      if (!serve_or_join(fleet)) return;
      loop(fleet, DataSchema::of_variables({number}));
      fleet.stop_worker();
    });
  }

  DatasetOptions options(int64_t shuffle_buffer) const {
    return {
        .files = files_, .batch_size = 4, .shuffle_buffer = shuffle_buffer, .max_bad_rows = 100};
  }

  // Uses at most `batches` batches on each trainer, and saves a checkpoint there.
  void use_some(int trainers, int batches, int64_t shuffle_buffer) {
    struct Enough {};
    std::mutex mutex;
    run(trainers, [&](Fleet& fleet, const DataSchema& schema) {
      QueueDataset dataset(schema, options(shuffle_buffer), fleet);
      if (const std::optional<Position> at = fleet.resume()) dataset.seek(*at);
      Position reached = dataset.position();
      int left = batches + fleet.worker_index();
      try {
        const PassSummary summary = dataset.for_each_batch([&](const Batch& batch) {
          if (left-- == 0) throw Enough();
          const std::scoped_lock lock(mutex);
          std::ranges::copy(numbers_in(batch.feed.at("number")), std::back_inserter(used_));
          reached = dataset.position();
        });
        const std::scoped_lock lock(mutex);
        total_ = {total_.rows + summary.rows, total_.bad_rows + summary.bad_rows};
      } catch (const Enough&) {
        EXPECT_EQ(reached.epoch, 0);
      }
      fleet.save_checkpoint(reached);
    });
  }

  TempFolder folder_;
  DataFiles files_;
  Numbers used_;
  PassSummary total_;
};

TEST_F(OtherTrainers, TakeOverTheRowsThatAreLeft) {
  Numbers expected(kGoodRows);
  std::iota(expected.begin(), expected.end(), 0);
  for (uint64_t seed = 0; seed < workload(6, 2); ++seed) {
    std::mt19937 random(seed);
    std::filesystem::remove_all(folder_ / "checkpoints");
    used_.clear();
    const int64_t shuffle_buffer = seed % 2 == 0 ? 16 : 0;
    for (int run = 0; run < 3; ++run)
      use_some(1 + static_cast<int>(random() % 4), static_cast<int>(random() % 3), shuffle_buffer);
    total_ = {};
    use_some(1 + static_cast<int>(random() % 4), 1000, shuffle_buffer);
    std::ranges::sort(used_);
    EXPECT_EQ(used_, expected) << seed;
    EXPECT_EQ(total_.rows, kGoodRows) << seed;
    EXPECT_EQ(total_.bad_rows, kGoodRows / 10) << seed;
  }
}

TEST_F(OtherTrainers, AreRefusedWhereTheyWouldRepeatRowsUnasked) {
  use_some(2, 1, 0);
  run(1, [&](Fleet& fleet, const DataSchema& schema) {
    const Position at = fleet.resume().value_or(Position());
    EXPECT_FAILS(kConfiguration, "only a shared QueueDataset",
                 InMemoryDataset(schema, options(0), fleet).seek(at));
    EXPECT_FAILS(kConfiguration, "train on some rows twice", fleet.set_position({.rows = 4}));
  });
  run(1, [&](Fleet& fleet, const DataSchema& schema) {
    InMemoryDataset dataset(schema, options(0), fleet);
    dataset.seek(fleet.resume({.may_repeat_rows = true}).value_or(Position{.rows = 1}));
    EXPECT_EQ(dataset.position().rows, 0);
    fleet.set_position(dataset.position());
  });
}

}  // namespace
}  // namespace flotilla

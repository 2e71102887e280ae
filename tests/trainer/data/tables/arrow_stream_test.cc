// Gives the library a table through Arrow's C interface, with none of Arrow's own code.
#include <arrow/c/abi.h>

#include <array>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/tests/support/data.h"

namespace flotilla {
namespace {

// A table with a label, a price and a shop, which comes as the same batch several times.
class SalesStream {
 public:
  static constexpr int kRows = 100;

  // After the batches, the stream ends with this error number, or properly if it is 0.
  explicit SalesStream(int batches, int error = 0) : batches_(batches), error_(error) {
    for (int row = 0; row < kRows; ++row) {
      labels_[row] = row % 3 == 0 ? 1 : 0;
      prices_[row] = labels_[row] + row / 64.0;
      shops_[row] = row % 7;
    }
    const std::array<const char*, 3> names = {"label", "price", "shop"};
    const std::array<const char*, 3> types = {"i", "g", "i"};
    for (size_t i = 0; i < names.size(); ++i) {
      fields_[i] = {types[i], names[i], nullptr, 0, 0, nullptr, nullptr, release, nullptr};
      field_list_[i] = &fields_[i];
      arrays_[i] = {kRows, 0, 0, 2, 0, buffers_[i].data(), nullptr, nullptr, release, nullptr};
      array_list_[i] = &arrays_[i];
    }
  }
  SalesStream(const SalesStream&) = delete;

  DataFiles files() {
    ArrowArrayStream stream{get_schema, get_next, [](auto*) { return "the source broke"; },
                            [](ArrowArrayStream* released) {
                              of(released).is_released_ = true;
                              released->release = nullptr;
                            },
                            this};
    return DataFiles::from_arrow_stream(&stream);
  }

  std::string csv_rows() const {
    std::string text;
    for (int row = 0; row < kRows; ++row)
      text += fmt::format("{},{},{}\n", labels_[row], prices_[row], shops_[row]);
    return text;
  }

  bool is_released() const { return is_released_; }

 private:
  template <typename Struct>
  static void release(Struct* released) {
    released->release = nullptr;
  }
  static SalesStream& of(ArrowArrayStream* stream) {
    return *static_cast<SalesStream*>(stream->private_data);
  }
  static int get_schema(ArrowArrayStream* stream, ArrowSchema* schema) {
    *schema = {"+s", "", nullptr, 0, 3, of(stream).field_list_.data(), nullptr, release, nullptr};
    return 0;
  }
  static int get_next(ArrowArrayStream* stream, ArrowArray* batch) {
    SalesStream& self = of(stream);
    *batch = {kRows,   0,       0,      1, 3, self.buffers_[0].data(), self.array_list_.data(),
              nullptr, release, nullptr};
    if (self.batches_-- > 0) return 0;
    batch->release = nullptr;
    return self.error_;
  }

  int batches_;
  int error_;
  bool is_released_ = false;
  std::array<int32_t, kRows> labels_ = {};
  std::array<double, kRows> prices_ = {};
  std::array<int32_t, kRows> shops_ = {};
  std::array<std::array<const void*, 2>, 3> buffers_ = {
      {{nullptr, labels_.data()}, {nullptr, prices_.data()}, {nullptr, shops_.data()}}};
  std::array<ArrowSchema, 3> fields_ = {};
  std::array<ArrowSchema*, 3> field_list_ = {};
  std::array<ArrowArray, 3> arrays_ = {};
  std::array<ArrowArray*, 3> array_list_ = {};
};

using ArrowStreams = DataTest;

TEST_F(ArrowStreams, ATableInMemoryTrainsAndIsScoredAsItsCsvTwinIs) {
  SalesStream stream(3);
  const DataFiles table = stream.files();
  EXPECT_TRUE(stream.is_released());
  const std::string rows = stream.csv_rows();
  const DataFiles twin{{folder_.write("twin.csv", "label,price,shop\n" + rows + rows + rows)}};
  const auto train_and_score = [&](const DataFiles& data, const DataFiles& held_out,
                                   const std::string& output) {
    const job::TrainSummary summary = job::train({.data = data,
                                                  .eval_data = held_out,
                                                  .schema = {.dense = {"price"}},
                                                  .model = {.name = "fm"},
                                                  .batch_size = 16,
                                                  .epochs = 2,
                                                  .holdout = 0,
                                                  .shuffle_buffer = 50,
                                                  .output = folder_ / output});
    EXPECT_TRUE(summary.eval_is_held_out);
    Numbers scores = {summary.eval.value_or(job::Metrics()).log_loss.value_or(NAN)};
    job::predict({folder_ / output, data},
                 [&](const job::ScoredRow& row) { scores.push_back(row.prediction.value); });
    return scores;
  };
  const Numbers expected = train_and_score(twin, SalesStream(1).files(), "of-text");
  EXPECT_EQ(expected.size(), 301);
  EXPECT_EQ(train_and_score(table, SalesStream(1).files(), "of-table"), expected);
  EXPECT_FAILS(kConfiguration, "other data",
               train_and_score(SalesStream(2).files(), {}, "of-table"));
}

TEST_F(ArrowStreams, AStreamThatFailsGivesItsMessageAndIsReleased) {
  SalesStream stream(1, EIO);
  EXPECT_FAILS(kBadData, "the source broke", stream.files());
  EXPECT_TRUE(stream.is_released());
}

}  // namespace
}  // namespace flotilla

#pragma once

#include "flotilla/trainer/data/files/spool.h"
#include "flotilla/trainer/data/rows/row_numbers.h"
#include "flotilla/trainer/data/rows/shuffle_order.h"

namespace flotilla {

// Shuffles rows in bounded memory. It reads lanes side by side, and passes their rows through a
// buffer from which it draws at random. Rows that would take the buffer past `buffer_bytes` wait in
// a temporary file, so their size never changes the order.
class ShuffledRows : public RawRows {
 public:
  ShuffledRows(ShuffleLanes lanes, OpenRuns open_lane, int64_t buffer_rows, const Random& random,
               size_t buffer_bytes = 64 << 20);

  std::optional<RawRow> next() override;

  // Shuffles the rows' numbers alone, and then reads just the rows that are left in the buffer.
  int64_t skip(int64_t count, const Holdout& holdout) override;

 private:
  struct BufferedRow {
    std::string text;
    RawRow row;  // Only the size of its text may be used.
    std::optional<uint64_t> spooled_at;
  };

  template <typename Lane, typename Open>
  auto take_in_turn(std::vector<std::unique_ptr<Lane>>& open, const Open& open_lane);
  void fill_buffer_with(const std::vector<int64_t>& numbers);
  void add_to_buffer(const RawRow& row);
  template <typename Item>
  Item& draw(std::vector<Item>& buffer, uint64_t ahead = 0) const;

  ShuffleLanes lanes_;
  OpenRuns open_lane_;
  size_t next_lane_ = 0;
  std::vector<std::unique_ptr<RawRows>> open_;
  size_t turn_ = 0;
  size_t buffer_rows_;
  size_t free_bytes_;
  Random random_;
  uint64_t draws_ = 0;
  std::vector<BufferedRow> buffer_;
  Spool overflow_;
  BufferedRow drawn_{};
};

}  // namespace flotilla

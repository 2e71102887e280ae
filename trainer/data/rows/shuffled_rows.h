#pragma once

#include <functional>

#include "flotilla/trainer/data/files/spool.h"
#include "flotilla/trainer/data/rows/shuffle_order.h"

namespace flotilla {

// Shuffles rows in bounded memory. It reads lanes side by side, and passes their rows through a
// buffer from which it draws at random. Rows that would take the buffer past `buffer_bytes` wait in
// a temporary file, so their size never changes the order.
class ShuffledRows : public RawRows {
 public:
  using OpenLane = std::function<std::unique_ptr<RawRows>(const std::vector<RowRun>&)>;

  ShuffledRows(ShuffleLanes lanes, OpenLane open_lane, int64_t buffer_rows, const Random& random,
               size_t buffer_bytes = 64 << 20);

  std::optional<RawRow> next() override;

 private:
  struct BufferedRow {
    std::string text;
    RawRow row;  // Only the size of its text may be used.
    std::optional<uint64_t> spooled_at;
  };

  std::optional<RawRow> read();
  void add_to_buffer(const RawRow& row);
  BufferedRow& draw(uint64_t ahead);

  ShuffleLanes lanes_;
  OpenLane open_lane_;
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

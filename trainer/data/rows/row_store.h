#pragma once

#include <deque>

#include "flotilla/trainer/data/rows/row_parser.h"

namespace flotilla {

// Parsed rows, packed as 64-bit words so that they are small and can be sent as they are.
class RowStore {
 public:
  struct Entry {
    int64_t number;  // What identifies the row, wherever it is held.
    std::span<const int64_t> words;
  };

  // Every row has this many numbers.
  explicit RowStore(size_t number_count) : number_count_(number_count) {}

  // They may be put in another order, and numbered anew.
  std::vector<Entry>& entries() { return entries_; }

  void add(int64_t number, const Row& row);
  void unpack(const Entry& entry, Row& row) const;

  // What `append_to` writes, `add_all` reads.
  static void append_to(std::vector<int64_t>& message, const Entry& entry);
  void add_all(std::span<const int64_t> message);

 private:
  void add(int64_t number, std::span<const int64_t> words);

  size_t number_count_;
  std::deque<std::vector<int64_t>> blocks_;  // None grows past its capacity, so words never move.
  std::vector<Entry> entries_;
  std::vector<int64_t> scratch_;
};

}  // namespace flotilla

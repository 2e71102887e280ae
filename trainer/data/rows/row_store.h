#pragma once

#include <deque>

#include "flotilla/trainer/data/rows/row_parser.h"

namespace flotilla {

// Holds parsed rows, packed as 64-bit words so that they are small and can be sent as they are. It
// owns the words to which its entries point. Only one thread may use it.
class RowStore {
 public:
  struct Entry {
    int64_t number;  // Identifies the row, whichever trainer holds it.
    std::span<const int64_t> words;
  };

  // Takes the plan by which the rows are parsed.
  explicit RowStore(const ReadingPlan& plan);

  // The caller may reorder and renumber the entries.
  std::vector<Entry>& entries() { return entries_; }
  const std::vector<Entry>& entries() const { return entries_; }

  void add(int64_t number, const Row& row);
  void unpack(const Entry& entry, Row& row) const;

  // Appends a row to a message for another trainer.
  static void append_to(std::vector<int64_t>& message, const Entry& entry);

  // Adds every row of a message that `append_to` wrote.
  void add_all(std::span<const int64_t> message);

 private:
  void add(int64_t number, std::span<const int64_t> words);

  size_t number_count_ = 0;
  size_t later_label_count_ = 0;
  // No block grows past its capacity, so the words never move.
  std::deque<std::vector<int64_t>> blocks_;
  std::vector<Entry> entries_;
  std::vector<int64_t> scratch_;
};

}  // namespace flotilla

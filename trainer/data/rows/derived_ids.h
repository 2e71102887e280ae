// Ids that no column holds, but that are worked out from a row: its buckets and its crosses.
// Stored models depend on these ids, so the methods never change.
#pragma once

#include "flotilla/trainer/data/rows/row_parser.h"

namespace flotilla {

// It keeps no reference to the schema. Only one thread may use it.
class DerivedIds {
 public:
  explicit DerivedIds(const Schema& schema);

  // Appends a coarse, a middling and a fine bucket for each number. They depend on the number's
  // leading binary digits alone, so they suit any unit and stay the same from day to day.
  void append_buckets(const Row& row, std::vector<int64_t>& ids) const;

  // Appends an id for each way of picking one value from every column of the schema's cross. A
  // number takes part as its coarse bucket.
  void append_cross(int cross, const Row& row, std::vector<int64_t>& ids);

 private:
  struct CrossedColumn {
    int column;
    std::optional<size_t> number;  // Its place in Row::numbers, if it holds a number.
  };
  struct Cross {
    std::string name;
    std::vector<CrossedColumn> columns;
  };

  std::vector<uint64_t> number_seeds_;
  std::vector<Cross> crosses_;
  std::vector<int64_t> values_;
  std::vector<int64_t> combinations_;
  std::vector<int64_t> longer_combinations_;
};

}  // namespace flotilla

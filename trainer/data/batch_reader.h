#pragma once

#include "flotilla/runtime/executor.h"
#include "flotilla/trainer/data/format.h"
#include "flotilla/trainer/data/line_source.h"

namespace flotilla {

// A batch feeds "dense" [rows, width]; for each slot, its ids [n, 1] with offsets under its own
// name, and their values likewise if the schema is weighted; and "label" [rows, 1] if asked.
inline constexpr const char* kDenseFeed = "dense";
inline constexpr const char* kLabelFeed = "label";
inline std::string values_feed(const std::string& slot) { return slot + ".values"; }

struct Batch {
  Feed feed;
  int64_t rows = 0;
};

struct BatchOptions {
  std::string format;
  int64_t size = 256;
  DataType dtype = kFloat32;
  bool labelled = true;  // Whether labels are needed. Otherwise any that rows have are ignored.
};

// Parses lines into batches. A bad line is an Error that says where it is.
class BatchReader {
 public:
  BatchReader(LineSource& lines, BatchOptions options);

  // The last batch may be short.
  std::optional<Batch> next();

 private:
  struct Slot {
    std::vector<int64_t> ids;
    std::vector<double> values;
    std::vector<int64_t> offsets;
  };

  bool read_row();
  Tensor floats(const Shape& shape, const std::vector<double>& values) const;

  LineSource& lines_;
  BatchOptions options_;
  std::unique_ptr<Format> format_;
  Schema schema_;
  Row row_;
  std::vector<double> labels_;
  std::vector<double> dense_;
  std::vector<Slot> slots_;
};

}  // namespace flotilla

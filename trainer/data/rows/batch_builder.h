#pragma once

#include <cmath>

#include "flotilla/trainer/data/batch.h"
#include "flotilla/trainer/data/rows/row_parser.h"

namespace flotilla {

inline double signed_log(double x) { return std::copysign(std::log1p(std::abs(x)), x); }

// Scales rows, and lays them out as the tensors that DataSchema describes.
class BatchBuilder {
 public:
  explicit BatchBuilder(const ReadingPlan& plan);

  int64_t rows() const { return std::ssize(labels_); }

  void add(const Row& row);

  // The rows added since the last call.
  Batch take();

 private:
  struct Slot {
    std::string ids_feed = {};  // Either may be empty.
    std::string values_feed = {};
    DataType dtype = kFloat32;
    Shape fixed_shape = {};  // Empty if it has offsets.
    std::vector<int64_t> ids = {};
    std::vector<double> values = {};
    int64_t size = 0;
    std::vector<int64_t> offsets = {};  // Empty while each row has one value.
  };
  struct Scaling {
    double operator()(double x) const;

    double mean;
    double deviation;
  };

  Slot slot_for(const Column& column) const;

  DataType dtype_;
  std::optional<DataType> label_dtype_;  // If labels are fed.
  std::vector<std::pair<Scaling, Scaling>> scalings_;
  std::vector<size_t> slot_of_column_;
  std::vector<Slot> slots_;
  std::vector<double> labels_;
  std::vector<double> dense_;
};

}  // namespace flotilla

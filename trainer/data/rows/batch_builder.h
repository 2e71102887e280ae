#pragma once

#include <cmath>

#include "flotilla/trainer/data/batch.h"
#include "flotilla/trainer/data/rows/derived_ids.h"
#include "flotilla/trainer/data/schema/value_sizes.h"

namespace flotilla {

// Returns sign(x) ln(1 + |x|).
inline double signed_log(double x) { return std::copysign(std::log1p(std::abs(x)), x); }

// Returns the same, from a table if x is a small count, as most numbers are.
double cached_signed_log(double x);

// Scales the numbers of parsed rows, and gathers the rows into the tensors that DataSchema
// describes. It keeps no reference to the plan. Only one thread may use it.
class BatchBuilder {
 public:
  explicit BatchBuilder(const ReadingPlan& plan);

  int64_t rows() const { return std::ssize(weights_); }

  void add(const Row& row);

  // Returns the rows that were added since the last call, and starts a new batch.
  Batch take();

 private:
  // The values that one column has in the batch so far.
  struct Slot {
    // The names of the tensors that the column feeds. A name is empty if there is no such tensor.
    std::string ids_feed = {};
    std::string values_feed = {};
    DataType dtype = kFloat32;
    Shape fixed_shape = {};  // Empty if rows may have any number of values.
    std::vector<int64_t> ids = {};
    std::vector<double> values = {};
    int64_t size = 0;
    std::vector<int64_t> offsets = {};  // Stays empty while every row has exactly one value.
    std::optional<ValueSizes> value_sizes = {};
  };
  struct Scaling {
    double operator()(double x) const;

    double mean;
    double deviation;
  };
  // A number gives the model two inputs: the number itself, and its signed logarithm.
  struct NumberScaling {
    Scaling plain;
    Scaling logs;
    size_t number;  // Its place in Row::numbers.
  };
  // The numbers of one generation.
  struct Dense {
    std::vector<NumberScaling> scalings;
    std::vector<double> values;
  };

  Slot slot_for(const Column& column) const;

  DataType dtype_;
  std::optional<DataType> label_dtype_;  // Set only if batches have labels.
  std::map<int, Dense> dense_;
  std::vector<size_t> slot_of_column_;
  std::vector<Slot> slots_;  // The columns' come first, then the crosses', and then the buckets'.
  DerivedIds derived_ids_;
  int crosses_;
  bool has_buckets_;
  bool feeds_weights_;
  int64_t label_count_;
  std::vector<double> weights_;
  std::vector<double> labels_;
};

}  // namespace flotilla

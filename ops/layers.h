// Layers add ops to the default main program, and their parameters' initialisers to the default
// startup program. They check shapes and types at once.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "flotilla/ops/initializer.h"
#include "flotilla/runtime/program.h"

namespace flotilla {

struct DataOptions {
  int lod_level = 0;  // 1 for a slot with any number of rows for each example.
};

struct FcOptions {
  std::string act = {};       // The name of an activation, such as "relu".
  ParamAttr param_attr = {};  // Xavier uniform by default.
  ParamAttr bias_attr = {};   // Zeros by default.
  bool bias = true;
  int num_flatten_dims = 1;  // How many leading dimensions the output keeps.
};

struct EmbeddingOptions {
  ParamAttr param_attr = {};
  DataType dtype = kFloat32;
  std::optional<int64_t> padding_idx = {};  // An id that reads as zeros and is never trained.
};

namespace layers {

// An input, to be fed under this name.
Variable data(const std::string& name, Shape shape, DataType dtype = kFloat32,
              const DataOptions& options = {});

// A dense parameter, Xavier uniform by default.
Variable create_parameter(Shape shape, DataType dtype = kFloat32, const ParamAttr& attr = {});

Variable fill_constant(const Shape& shape, DataType dtype, double value);

// act(x w + b), with w of [inputs, size].
Variable fc(const Variable& x, int64_t size, const FcOptions& options = {});

// Ids [..., 1] to rows [..., width] of a hash table over any 64-bit id. Offsets carry over. Rows
// are made when they are first trained, and start uniform in ±0.01 by default.
Variable sparse_embedding(const Variable& ids, int64_t width, const EmbeddingOptions& options = {});

// One row for each sequence: its "sum", "average" or "sqrt" (the sum over the root of the length).
// An empty sequence gives zeros.
Variable sequence_pool(const Variable& x, const std::string& pool_type);

// The product of x and y, each flattened to a matrix with that many dimensions as its rows.
Variable mul(const Variable& x, const Variable& y, int x_num_col_dims = 1, int y_num_col_dims = 1);

// y lines up with x from `axis`, or with its end for -1, and is repeated over x's other dimensions
// and over its own leading and trailing 1s.
Variable elementwise_add(const Variable& x, const Variable& y, int axis = -1);
Variable elementwise_sub(const Variable& x, const Variable& y, int axis = -1);
Variable elementwise_mul(const Variable& x, const Variable& y, int axis = -1);
Variable elementwise_div(const Variable& x, const Variable& y, int axis = -1);

// The element-wise sum of tensors of one shape.
Variable sum(const std::vector<Variable>& terms);

// scale x + bias
Variable scale(const Variable& x, double scale, double bias = 0);

Variable relu(const Variable& x);
Variable sigmoid(const Variable& x);
Variable tanh(const Variable& x);
Variable square(const Variable& x);

// The mean of all elements, as [1]. It is 0 if there are none.
Variable mean(const Variable& x);

Variable concat(const std::vector<Variable>& parts, int axis = 0);

// In `shape`, a 0 copies that dimension of x and one -1 takes what is left.
Variable reshape(const Variable& x, Shape shape);

// [starts[i], ends[i]) along each of `axes`. Negative positions count from the end.
Variable slice(const Variable& x, std::vector<int64_t> axes, std::vector<int64_t> starts,
               std::vector<int64_t> ends);

// max(x, 0) - x label + ln(1 + e^-|x|), for each element. The label has x's shape and type.
Variable sigmoid_cross_entropy_with_logits(const Variable& x, const Variable& label);

// (x - label)^2, for each element.
Variable square_error_cost(const Variable& x, const Variable& label);

}  // namespace layers
}  // namespace flotilla

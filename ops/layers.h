// Layers add ops to the default main program, and their parameters' initialisers to the default
// startup program. They check shapes and types at once.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "flotilla/ops/param_attr.h"
#include "flotilla/runtime/program.h"
#include "flotilla/runtime/table_options.h"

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
  // An id that reads as zeros and is never trained. If ids have a bound, -1 is the last.
  std::optional<int64_t> padding_idx = {};
  TableLimits limits = {};  // Those of the first layer that names the table hold.
};

struct MatmulOptions {
  bool transpose_x = false;
  bool transpose_y = false;
  double alpha = 1;
};

struct DropoutOptions {
  // By default, as in Fleet, kept elements are unchanged and testing multiplies by 1 - p. With
  // this, kept elements are divided by 1 - p and testing changes nothing.
  bool upscale_in_train = false;
};

struct LayerNormOptions {
  int begin_norm_axis = 1;  // The dimensions from this one on are normalised together.
  double epsilon = 1e-5;
  bool scale = true;  // A parameter that starts as ones.
  bool shift = true;  // A parameter that starts as zeros.
  ParamAttr param_attr = {};
  ParamAttr bias_attr = {};
};

struct SigmoidCrossEntropyOptions {
  int64_t ignore_index = -100;  // An element with this label has no loss.
  bool normalize = false;       // Whether to divide by the number of other elements.
};

struct CrossEntropyOptions {
  bool soft_label = false;  // A label is a distribution like x, instead of an int64 class [..., 1].
  int64_t ignore_index = -100;  // A row of this class has no loss.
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

// The same for a `size` of {number of ids, width}. An id outside [0, number) is an error, and rows
// start Xavier uniform by default.
Variable embedding(const Variable& ids, const Shape& size, const EmbeddingOptions& options = {});

// The same for ids of any shape [...], giving [..., width].
Variable embedding_v2(const Variable& ids, const Shape& size, const EmbeddingOptions& options = {});

// One row for each sequence: its "sum", "average", "sqrt" (the sum over the root of the length),
// "max", "first" or "last". An empty sequence gives `pad_value`.
Variable sequence_pool(const Variable& x, const std::string& pool_type, double pad_value = 0);

// alpha x y, over the last two dimensions. The dimensions before those are the same in both, unless
// one is a plain matrix, which then serves for every product.
Variable matmul(const Variable& x, const Variable& y, const MatmulOptions& options = {});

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
Variable exp(const Variable& x);
Variable log(const Variable& x);
Variable sqrt(const Variable& x);
Variable clip(const Variable& x, double min, double max);
Variable softmax(const Variable& x, int axis = -1);

// To int64 it rounds towards zero, and a NaN becomes 0.
Variable cast(const Variable& x, DataType dtype);

// Zeroes each element with this probability. Masks follow the main program's seed and the step.
Variable dropout(const Variable& x, double probability, const DropoutOptions& options = {});

// (x - mean) / sqrt(variance + epsilon) scale + shift
Variable layer_norm(const Variable& x, const LayerNormOptions& options = {});

// Over these dimensions, or over all if none is given. A mean of nothing is 0.
Variable reduce_sum(const Variable& x, std::vector<int64_t> dims = {}, bool keep_dim = false);
Variable reduce_mean(const Variable& x, std::vector<int64_t> dims = {}, bool keep_dim = false);

// The mean of all elements, as [1]. It is 0 if there are none.
Variable mean(const Variable& x);

Variable concat(const std::vector<Variable>& parts, int axis = 0);

// Parts of these sizes along `axis`.
std::vector<Variable> split(const Variable& x, const std::vector<int64_t>& sections, int axis = -1);

// Dimension i of the result is dimension perm[i] of x. A batch's dimension must stay first.
Variable transpose(const Variable& x, std::vector<int64_t> perm);

// In `shape`, a 0 copies that dimension of x and one -1 takes what is left.
Variable reshape(const Variable& x, Shape shape);

// [starts[i], ends[i]) along each of `axes`. Negative positions count from the end. The axes in
// `decrease_axis`, which must be cut to 1, are then dropped.
Variable slice(const Variable& x, std::vector<int64_t> axes, std::vector<int64_t> starts,
               std::vector<int64_t> ends, std::vector<int64_t> decrease_axis = {});

// max(x, 0) - x label + ln(1 + e^-|x|), for each element. The label has x's shape and type.
Variable sigmoid_cross_entropy_with_logits(const Variable& x, const Variable& label,
                                           const SigmoidCrossEntropyOptions& options = {});

// -label ln(p + epsilon) - (1 - label) ln(1 - p + epsilon), for each element.
Variable log_loss(const Variable& p, const Variable& label, double epsilon = 1e-4);

// -ln(x[label]) as [..., 1], for probabilities x along the last dimension.
Variable cross_entropy(const Variable& x, const Variable& label,
                       const CrossEntropyOptions& options = {});

// cross_entropy(softmax(logits), label), in a form that cannot overflow.
Variable softmax_with_cross_entropy(const Variable& logits, const Variable& label,
                                    const CrossEntropyOptions& options = {});

// (x - label)^2, for each element.
Variable square_error_cost(const Variable& x, const Variable& label);

// Appends an op by its type, such as one from register_op. It returns a new variable for each entry
// of `output_slots`.
std::vector<Variable> custom(const std::string& type,
                             const std::map<std::string, std::vector<Variable>>& inputs,
                             Attributes attrs = {},
                             const std::vector<std::string>& output_slots = {"Out"});

}  // namespace layers
}  // namespace flotilla

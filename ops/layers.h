// Layers are the functions that build a model. Each appends ops to the default main program and
// returns their result. A layer with parameters also appends the ops that initialise them to the
// default startup program. A layer checks shapes and types at once, and throws an Error if they do
// not fit.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "flotilla/ops/param_attr.h"
#include "flotilla/runtime/program.h"
#include "flotilla/runtime/table_options.h"
#include "flotilla/runtime/tensor.h"

namespace flotilla {

struct DataOptions {
  // 0 means that each example has one row. 1 means that each has a sequence of any number of rows,
  // which the offsets of the fed tensor delimit.
  int lod_level = 0;
};

struct FcOptions {
  std::string act = {};       // "relu", "sigmoid", "tanh", "softmax", or empty for no activation.
  ParamAttr param_attr = {};  // For the weights, which start Xavier uniform by default.
  ParamAttr bias_attr = {};   // For the bias, which starts as zeros by default.
  bool bias = true;           // Whether the layer has a bias.
  int num_flatten_dims = 1;   // How many of the input's leading dimensions the output keeps.
};

// Makes a table count how often each id has been shown and clicked, by these variables. A
// CtrAccessor then trains it, and a shrink can drop its rows by their score.
struct ShowClick {
  Variable show;  // These two have one number for each example.
  Variable click;
  // Whether the first two of the output's columns are the counts so far, as `cvm` takes them.
  bool in_output = false;
};

struct EmbeddingOptions {
  ParamAttr param_attr = {};
  DataType dtype = kFloat32;
  // This id reads as zeros and is never trained. If the number of ids is bounded, a negative value
  // counts from the end, so -1 is the last id.
  std::optional<int64_t> padding_idx = {};
  // If several layers share a table, the first layer's limits apply.
  TableLimits limits = {};
  std::optional<ShowClick> show_click = {};
};

struct MatmulOptions {
  bool transpose_x = false;
  bool transpose_y = false;
  double alpha = 1;  // Multiplies the product.
};

struct DropoutOptions {
  // If false, as in Fleet, training leaves the kept elements unchanged and testing multiplies by
  // 1 - probability. If true, training divides them by 1 - probability and testing changes nothing.
  bool upscale_in_train = false;
};

struct LayerNormOptions {
  int begin_norm_axis = 1;  // The dimensions from this one on are normalised together.
  double epsilon = 1e-5;
  bool scale = true;          // Whether to multiply by a parameter, which starts as ones.
  bool shift = true;          // Whether to add a parameter, which starts as zeros.
  ParamAttr param_attr = {};  // For the scale.
  ParamAttr bias_attr = {};   // For the shift.
};

struct SigmoidCrossEntropyOptions {
  int64_t ignore_index = -100;  // An element with this label has no loss.
  bool normalize = false;       // Whether to divide by the number of elements not ignored.
};

struct CrossEntropyOptions {
  // If false, the label holds int64 classes, as [..., 1]. If true, it holds a distribution over the
  // classes for each row, and has the input's shape and type.
  bool soft_label = false;
  int64_t ignore_index = -100;  // A row of this class has no loss.
};

struct BatchNormOptions {
  double momentum = 0.9;  // The share of a moving average that a step keeps.
  double epsilon = 1e-5;
  bool channels_last = false;     // Otherwise the channels are dimension 1.
  bool use_global_stats = false;  // Whether training standardises as testing does.
  ParamAttr param_attr = {};      // For the scale.
  ParamAttr bias_attr = {};       // For the shift.
  std::string name = {};          // Layers of one name share their parameters and averages.
};

// How a convolution or a pooling moves its window, along the rows and along the columns.
struct WindowOptions {
  Shape stride = {1, 1};
  Shape padding = {0, 0};  // Or, as four numbers, that above, below, left and right.
  // Pads so that a stride of 1 keeps the size. An odd cell of padding goes at the end.
  bool same_padding = false;
};

struct AucOptions {
  int64_t num_thresholds = 4095;  // A score p is counted in the bucket floor(p * num_thresholds).
  int64_t slide_steps = 0;        // How many of the last steps are counted. 0 stands for all.
  std::string positives_name = {};
  std::string negatives_name = {};
};

struct Auc {
  Variable value;  // A float64 of shape [1]. It is 0 while a class has no example.
  // The counts of each class, which stay in the scope. Set them to zeros to start again.
  Variable positives;
  Variable negatives;
};

struct TopK {
  Variable values;
  Variable indices;  // They are int64.
};

struct PaddedSequences {
  Variable values;  // [examples, length, ...], with zeros after each example's last item.
  Variable mask;    // A bool [examples, length], which is true for the items.
};

// The size of a dimension: a number, or a variable that holds one whole number in each run.
using Size = std::variant<int64_t, Variable>;
using Sizes = std::vector<Size>;

namespace layers {

// Declares an input, which is fed under this name. A dimension of -1 may have any size, and if it
// is the first, it is the batch's.
Variable data(const std::string& name, Shape shape, DataType dtype = kFloat32,
              const DataOptions& options = {});

// Declares a dense parameter, which starts Xavier uniform by default.
Variable create_parameter(Shape shape, DataType dtype = kFloat32, const ParamAttr& attr = {});

// Returns a tensor whose elements all equal `value`. Every dimension must be known.
Variable fill_constant(const Shape& shape, DataType dtype, double value);

// Does the same with sizes that a run may give.
Variable full(const Sizes& shape, DataType dtype, double value);

// Returns a tensor of these values.
Variable constant(const Tensor& values);

// Returns the int64 numbers from 0 up to count - 1.
Variable range(const Size& count);

// Returns x's shape in each run, as int32.
Variable shape(const Variable& x);

// Returns the size of one of x's dimensions, as a number if it is known.
Size size(const Variable& x, int axis);

// Declares a variable that keeps its value between runs, but is not trained, such as a counter.
// Each trainer has its own. Declaring a name again gives the same variable.
Variable create_global_var(Shape shape, double value, DataType dtype = kFloat32,
                           const std::string& name = {});

// Gives such a variable the value of x on each run. The layers that follow read the new value.
void assign(const Variable& x, const Variable& output);

// Returns x as another variable, on which gradients can be stopped without stopping those of x.
Variable identity(const Variable& x);

// A fully connected layer. Returns act(x * w + b), where the parameter w is [inputs, size] and the
// parameter b is [size].
Variable fc(const Variable& x, int64_t size, const FcOptions& options = {});

// Looks up ids of shape [..., 1] in a hash table over all 64-bit ids, and returns rows of shape
// [..., width] with the ids' offsets. A row is created when it is first trained, and starts uniform
// in ±0.01 by default.
Variable sparse_embedding(const Variable& ids, int64_t width, const EmbeddingOptions& options = {});

// Looks up ids as sparse_embedding does, in a table whose `size` is {number of ids, width}. An id
// outside [0, number of ids) is an error. Rows start Xavier uniform by default.
Variable embedding(const Variable& ids, const Shape& size, const EmbeddingOptions& options = {});

// Looks up ids as `embedding` does, but takes ids of any shape [...] and returns [..., width].
Variable embedding_v2(const Variable& ids, const Shape& size, const EmbeddingOptions& options = {});

// Declares a dense parameter of {number of ids, width} whose gradient has only the rows that a step
// has looked up. Unlike a table it has a value for every id, but it cannot be trained on servers,
// and in training only `lookup` and `all_rows` may read it.
Variable create_embedding_matrix(const Shape& size, DataType dtype = kFloat32,
                                 const ParamAttr& attr = {});

// Declares a table that stands for such a matrix, and that servers can hold. An id that has not
// been trained reads as its initial value, in testing too, but a saved model has only the trained
// rows.
Variable create_embedding_table(const Shape& size, DataType dtype = kFloat32,
                                const ParamAttr& attr = {});

// Returns the rows of any matrix for ids of any shape [...], as [..., width]. The padding id is as
// in EmbeddingOptions.
Variable lookup(const Variable& matrix, const Variable& ids,
                std::optional<int64_t> padding_idx = {});

// Returns the whole of an embedding matrix or table, for any other layer to read.
Variable all_rows(const Variable& matrix);

// Takes rows that begin with shows s and clicks c, and puts ln(s + 1) and ln(c + 1) - ln(s + 1) in
// their place. Without `use_cvm` it drops them.
Variable cvm(const Variable& x, bool use_cvm = true);

// Lays the sequences of x side by side, each padded to `length`, or with -1 to the batch's longest.
PaddedSequences sequence_pad(const Variable& x, int64_t length = -1);

// Returns a bool [..., length] that is true in the first lengths[...] places.
Variable sequence_mask(const Variable& lengths, const Size& length);

// Returns softmax(query * key^T / sqrt(width)) * value, for [..., queries, width], [..., keys,
// width] and [..., keys, any]. A query looks only at the keys for which `mask`, broadcast to
// [..., queries, keys], is true. One that may look at none gives zeros.
Variable attention(const Variable& query, const Variable& key, const Variable& value,
                   const std::optional<Variable>& mask = {});

// Reduces each sequence of rows to one row. `pool_type` is "sum", "average", "sqrt" (the sum
// divided by the square root of the length), "max", "first" or "last". An empty sequence gives
// `pad_value`.
Variable sequence_pool(const Variable& x, const std::string& pool_type, double pad_value = 0);

// Returns alpha times the matrix product of x and y over their last two dimensions. The dimensions
// before those must be the same in both, unless one is a plain matrix, which every product then
// uses.
Variable matmul(const Variable& x, const Variable& y, const MatmulOptions& options = {});

// Returns the matrix product of x and y, after flattening each to a matrix. The first
// x_num_col_dims dimensions of x make its rows, and the first y_num_col_dims dimensions of y make
// its rows.
Variable mul(const Variable& x, const Variable& y, int x_num_col_dims = 1, int y_num_col_dims = 1);

// These combine x and y element by element, and broadcast them as NumPy does. Given an `axis`, the
// one of lower rank lines up with the other from there on, instead of at the end. All but div and
// pow take integers too.
Variable elementwise_add(const Variable& x, const Variable& y, int axis = -1);
Variable elementwise_sub(const Variable& x, const Variable& y, int axis = -1);
Variable elementwise_mul(const Variable& x, const Variable& y, int axis = -1);
Variable elementwise_div(const Variable& x, const Variable& y, int axis = -1);
Variable elementwise_max(const Variable& x, const Variable& y, int axis = -1);
Variable elementwise_min(const Variable& x, const Variable& y, int axis = -1);
Variable elementwise_pow(const Variable& x, const Variable& y, int axis = -1);

// These broadcast x and y as NumPy does, and return bool. In logic, any number but 0 is true.
Variable equal(const Variable& x, const Variable& y);
Variable not_equal(const Variable& x, const Variable& y);
Variable less_than(const Variable& x, const Variable& y);
Variable less_equal(const Variable& x, const Variable& y);
Variable greater_than(const Variable& x, const Variable& y);
Variable greater_equal(const Variable& x, const Variable& y);
Variable logical_and(const Variable& x, const Variable& y);
Variable logical_or(const Variable& x, const Variable& y);
Variable logical_not(const Variable& x);

// Returns x where the condition is true, and y elsewhere. All three are broadcast.
Variable where(const Variable& condition, const Variable& x, const Variable& y);

// Returns the element-wise sum of tensors that have the same shape.
Variable sum(const std::vector<Variable>& terms);

// Returns scale * x + bias.
Variable scale(const Variable& x, double scale, double bias = 0);

// These apply a function to each element.
Variable relu(const Variable& x);
Variable sigmoid(const Variable& x);
Variable tanh(const Variable& x);
Variable square(const Variable& x);
Variable exp(const Variable& x);
Variable log(const Variable& x);
Variable sqrt(const Variable& x);
Variable abs(const Variable& x);
Variable reciprocal(const Variable& x);
Variable floor(const Variable& x);
Variable log1p(const Variable& x);
Variable softplus(const Variable& x);
Variable gelu(const Variable& x);

// These multiply each negative element by a slope. A vector of slopes has one for each channel,
// which is dimension 1 of x.
Variable leaky_relu(const Variable& x, double alpha = 0.01);
Variable prelu(const Variable& x, const Variable& slope);

// Bounds each element to [min, max].
Variable clip(const Variable& x, double min, double max);

// Turns scores into probabilities that add up to 1 along `axis`.
Variable softmax(const Variable& x, int axis = -1);

// Converts each element to `dtype`. A conversion to an integer rounds towards zero, and turns a NaN
// into 0.
Variable cast(const Variable& x, DataType dtype);

// Sets each element to zero with this probability. The main program's seed and the step determine
// which elements those are.
Variable dropout(const Variable& x, double probability, const DropoutOptions& options = {});

// Returns (x - mean) / sqrt(variance + epsilon) * scale + shift. The mean and the variance are
// taken over the dimensions from begin_norm_axis on.
Variable layer_norm(const Variable& x, const LayerNormOptions& options = {});

// Standardises each channel over the batch, and then scales and shifts it. A clone for testing uses
// moving averages of the means and variances, of which each trainer has its own.
Variable batch_norm(const Variable& x, const BatchNormOptions& options = {});

// Slides a filter of [outputs, channels, rows, columns] over images of [batch, channels, rows,
// columns]. `dilation` is how far apart the cells lie that it reads.
Variable conv2d(const Variable& x, const Variable& filter, const WindowOptions& window = {},
                const Shape& dilation = {1, 1});

// Slides a window of this size over such images. `pool_type` is "max" or "avg". The padding takes
// no part in either.
Variable pool2d(const Variable& x, const Shape& size, const std::string& pool_type,
                const WindowOptions& window = {});

// Returns the k largest elements along the last dimension, largest first.
TopK topk(const Variable& x, int64_t k);

// Returns the share of the batch whose label is among the k highest of its [batch, classes] scores.
Variable accuracy(const Variable& scores, const Variable& label, int64_t k = 1);

// Counts the last column of `scores`, which are probabilities, by class on each run. A label above
// 0 is positive, and one below 0 is left out. Each trainer counts its own examples.
Auc auc(const Variable& scores, const Variable& label, const AucOptions& options = {});

// These return the sum or the mean over `dims`, or over all dimensions if `dims` is empty. With
// `keep_dim`, each reduced dimension stays, with a size of 1. The mean of no elements is 0. The sum
// takes integers too.
Variable reduce_sum(const Variable& x, std::vector<int64_t> dims = {}, bool keep_dim = false);
Variable reduce_mean(const Variable& x, std::vector<int64_t> dims = {}, bool keep_dim = false);

// Returns the mean of all elements, with the shape [1]. The mean of no elements is 0.
Variable mean(const Variable& x);

// Joins tensors along `axis`. Their other dimensions must agree.
Variable concat(const std::vector<Variable>& parts, int axis = 0);

// Cuts x along `axis` into parts whose sizes are `sections`.
std::vector<Variable> split(const Variable& x, const std::vector<int64_t>& sections, int axis = -1);

// Reorders dimensions: dimension i of the result is dimension perm[i] of x.
Variable transpose(const Variable& x, std::vector<int64_t> perm);

// Gives the elements of x another shape. A 0 in `shape` copies that dimension of x, and one
// dimension may be -1, which takes the size that is left.
Variable reshape(const Variable& x, Shape shape);
Variable reshape_to(const Variable& x, const Sizes& shape);

// Merges the dimensions from start_axis to stop_axis, both included, into one.
Variable flatten(const Variable& x, int start_axis = 0, int stop_axis = -1);

// Drops those of `axes` whose size is 1, or with no axes, every such dimension.
Variable squeeze(const Variable& x, const std::vector<int64_t>& axes = {});

// Inserts a dimension of 1 at each of the axes in turn.
Variable unsqueeze(const Variable& x, const std::vector<int64_t>& axes);

// Joins tensors of one shape along a new dimension.
Variable stack(std::vector<Variable> parts, int axis = 0);

// Broadcasts x to a shape, in which -1 keeps a dimension of x.
Variable expand(const Variable& x, const Sizes& shape);

// Repeats the whole of x along each of its last dimensions.
Variable tile(Variable x, const Sizes& repeat_times);

// Picks positions along `axis`. The dimensions of `index` take that axis's place in the result.
Variable gather(const Variable& x, const Variable& index, int axis = 0);

// Keeps the range [starts[i], ends[i]) along each axes[i]. A negative position counts from the end.
// The axes in `decrease_axis` must be cut to a size of 1, and are dropped from the result.
Variable slice(const Variable& x, std::vector<int64_t> axes, std::vector<int64_t> starts,
               std::vector<int64_t> ends, std::vector<int64_t> decrease_axis = {});

// Returns the logistic loss of each logit x: max(x, 0) - x * label + ln(1 + e^-|x|). The label has
// the shape and type of x.
Variable sigmoid_cross_entropy_with_logits(const Variable& x, const Variable& label,
                                           const SigmoidCrossEntropyOptions& options = {});

// Returns the logistic loss of each probability p:
//   -label * ln(p + epsilon) - (1 - label) * ln(1 - p + epsilon)
Variable log_loss(const Variable& p, const Variable& label, double epsilon = 1e-4);

// Returns that loss with no epsilon, but with each logarithm kept at -100 or above. A p outside
// [0, 1] is an error.
Variable binary_cross_entropy(const Variable& p, const Variable& label);

// Returns -ln(x[label]) for each row, with the shape [..., 1]. The last dimension of x holds the
// probabilities of the classes.
Variable cross_entropy(const Variable& x, const Variable& label,
                       const CrossEntropyOptions& options = {});

// Returns cross_entropy(softmax(logits), label), computed in a form that cannot overflow.
Variable softmax_with_cross_entropy(const Variable& logits, const Variable& label,
                                    const CrossEntropyOptions& options = {});

// Returns (x - label)^2 for each element.
Variable square_error_cost(const Variable& x, const Variable& label);

// Appends any registered op, such as one that was added with register_op. Returns a new variable
// for each entry of `output_slots`.
std::vector<Variable> custom(const std::string& type,
                             const std::map<std::string, std::vector<Variable>>& inputs,
                             Attributes attrs = {},
                             const std::vector<std::string>& output_slots = {"Out"});

}  // namespace layers
}  // namespace flotilla

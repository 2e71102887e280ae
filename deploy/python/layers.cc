// Binds ops/layers.h. The fields of a layer's options are its keywords.
#include "flotilla/deploy/python/arrays.h"

namespace flotilla::python {
namespace {

using Axes = std::vector<int64_t>;

// A name stands for a ParamAttr that has only that.
using GivenAttr = std::optional<std::variant<ParamAttr, std::string>>;

ParamAttr attr_of(const GivenAttr& given) {
  if (!given) return {};
  const auto* name = std::get_if<std::string>(&*given);
  return name != nullptr ? ParamAttr{*name} : std::get<ParamAttr>(*given);
}

template <typename Size>
void bind_embedding(nb::module_& module, const char* name,
                    Variable (*layer)(VariableRef, Size, const EmbeddingOptions&),
                    const char* size_name, const char* doc) {
  module.def(
      name,
      [layer](VariableRef ids, Size size, const GivenAttr& param_attr, const Dtype& dtype,
              std::optional<int64_t> padding_idx, const std::optional<TableLimits>& limits,
              const std::optional<ShowClick>& show_click) {
        return layer(ids, size,
                     {attr_of(param_attr), dtype_of(dtype), padding_idx,
                      limits.value_or(TableLimits()), show_click});
      },
      "ids"_a, nb::arg(size_name), nb::kw_only(), "param_attr"_a = nb::none(),
      "dtype"_a = "float32", "padding_idx"_a = nb::none(), "limits"_a = nb::none(),
      "show_click"_a = nb::none(), doc);
}

void bind_layers_with_state(nb::module_& module) {
  module.def(
      "data",
      [](const std::string& name, const GivenShape& shape, const Dtype& dtype, int lod_level) {
        return layers::data(name, shape_of(shape), dtype_of(dtype), {lod_level});
      },
      "name"_a, "shape"_a, "dtype"_a = "float32", nb::kw_only(), "lod_level"_a = 0,
      "Declares an input. A dimension of -1 or None may have any size. With a lod_level of 1, each "
      "example has any number of rows, and it is fed a Ragged.");
  module.def(
      "create_parameter",
      [](const Shape& shape, const Dtype& dtype, const GivenAttr& attr) {
        return layers::create_parameter(shape, dtype_of(dtype), attr_of(attr));
      },
      "shape"_a, "dtype"_a = "float32", "attr"_a = nb::none(), "Declares a dense parameter.");
  module.def(
      "fc",
      [](VariableRef x, int64_t size, const std::optional<std::string>& act,
         const GivenAttr& param_attr, const GivenAttr& bias_attr, bool bias, int num_flatten_dims) {
        return layers::fc(
            x, size,
            {act.value_or(""), attr_of(param_attr), attr_of(bias_attr), bias, num_flatten_dims});
      },
      "x"_a, "size"_a, nb::kw_only(), "act"_a = nb::none(), "param_attr"_a = nb::none(),
      "bias_attr"_a = nb::none(), "bias"_a = true, "num_flatten_dims"_a = 1,
      "Returns act(x @ w + b). The activation is relu, sigmoid, tanh or softmax.");
  bind_embedding(module, "sparse_embedding", layers::sparse_embedding, "width",
                 "Looks ids [..., 1] up in a table over all 64-bit ids, and returns [..., width].");
  bind_embedding(module, "embedding", layers::embedding, "size",
                 "Looks ids [..., 1] up in a table whose size is (number of ids, width).");
  bind_embedding(module, "embedding_v2", layers::embedding_v2, "size",
                 "Does what `embedding` does for ids of any shape, and adds a last dimension.");
  for (const auto& [name, layer, doc] :
       {std::tuple(
            "create_embedding_matrix", &layers::create_embedding_matrix,
            "Declares a matrix for `lookup`, of which a step trains the rows that it reads."),
        {"create_embedding_table", layers::create_embedding_table,
         "Declares a table that stands for such a matrix, and that servers can hold."}}) {
    module.def(
        name,
        [create = layer](const Shape& size, const Dtype& dtype, const GivenAttr& attr) {
          return create(size, dtype_of(dtype), attr_of(attr));
        },
        "size"_a, "dtype"_a = "float32", "attr"_a = nb::none(), doc);
  }
  module.def("all_rows", layers::all_rows, "matrix"_a,
             "Returns the whole of an embedding matrix or table, for any other layer to read.");
  module.def("cvm", layers::cvm, "x"_a, "use_cvm"_a = true,
             "Takes the logarithms of the shows and clicks that rows begin with, or drops them.");
  module.def("lookup", layers::lookup, "matrix"_a, "ids"_a, "padding_idx"_a = nb::none(),
             "Returns a matrix's rows for ids of any shape.");
  module.def(
      "batch_norm",
      [](VariableRef x, double momentum, double epsilon, bool channels_last, bool use_global_stats,
         const GivenAttr& param_attr, const GivenAttr& bias_attr, const std::string& name) {
        return layers::batch_norm(x, {momentum, epsilon, channels_last, use_global_stats,
                                      attr_of(param_attr), attr_of(bias_attr), name});
      },
      "x"_a, nb::kw_only(), "momentum"_a = BatchNormOptions().momentum,
      "epsilon"_a = BatchNormOptions().epsilon, "channels_last"_a = false,
      "use_global_stats"_a = false, "param_attr"_a = nb::none(), "bias_attr"_a = nb::none(),
      "name"_a = "", "Standardises each channel over the batch, and then scales and shifts it.");
  module.def(
      "layer_norm",
      [](VariableRef x, int begin_norm_axis, double epsilon, bool scale, bool shift,
         const GivenAttr& param_attr, const GivenAttr& bias_attr) {
        return layers::layer_norm(
            x, {begin_norm_axis, epsilon, scale, shift, attr_of(param_attr), attr_of(bias_attr)});
      },
      "x"_a, nb::kw_only(), "begin_norm_axis"_a = 1, "epsilon"_a = LayerNormOptions().epsilon,
      "scale"_a = true, "shift"_a = true, "param_attr"_a = nb::none(), "bias_attr"_a = nb::none(),
      "Standardises the dimensions from begin_norm_axis on, and then scales and shifts them.");
  module.def(
      "dropout",
      [](VariableRef x, double probability, bool upscale_in_train) {
        return layers::dropout(x, probability, {upscale_in_train});
      },
      "x"_a, "probability"_a, nb::kw_only(), "upscale_in_train"_a = false,
      "Sets each element to 0 with this probability in training.");
}

void bind_arithmetic(nb::module_& module) {
  for (const auto& [name, layer] : {std::pair("relu", &layers::relu),
                                    {"sigmoid", layers::sigmoid},
                                    {"tanh", layers::tanh},
                                    {"square", layers::square},
                                    {"exp", layers::exp},
                                    {"log", layers::log},
                                    {"sqrt", layers::sqrt},
                                    {"abs", layers::abs},
                                    {"reciprocal", layers::reciprocal},
                                    {"floor", layers::floor},
                                    {"log1p", layers::log1p},
                                    {"softplus", layers::softplus},
                                    {"gelu", layers::gelu},
                                    {"logical_not", layers::logical_not}})
    module.def(name, layer, "x"_a, "Applies the function to each element.");
  for (const auto& [name, layer] : {std::pair("elementwise_add", &layers::elementwise_add),
                                    {"elementwise_sub", layers::elementwise_sub},
                                    {"elementwise_mul", layers::elementwise_mul},
                                    {"elementwise_div", layers::elementwise_div},
                                    {"elementwise_max", layers::elementwise_max},
                                    {"elementwise_min", layers::elementwise_min},
                                    {"elementwise_pow", layers::elementwise_pow}}) {
    module.def(name, layer, "x"_a, "y"_a, "axis"_a = -1,
               "Broadcasts as NumPy does, or lines the one of lower rank up from `axis` on.");
  }
  for (const auto& [name, layer] :
       {std::pair("reduce_sum", &layers::reduce_sum), {"reduce_mean", layers::reduce_mean}}) {
    module.def(name, layer, "x"_a, "dims"_a = Axes(), "keep_dim"_a = false,
               "Reduces these dimensions, or all of them.");
  }
  for (const auto& [name, layer] : {std::pair("equal", &layers::equal),
                                    {"not_equal", layers::not_equal},
                                    {"less_than", layers::less_than},
                                    {"less_equal", layers::less_equal},
                                    {"greater_than", layers::greater_than},
                                    {"greater_equal", layers::greater_equal},
                                    {"logical_and", layers::logical_and},
                                    {"logical_or", layers::logical_or}})
    module.def(name, layer, "x"_a, "y"_a, "Broadcasts as NumPy does, and returns bool.");
  module.def("where", layers::where, "condition"_a, "x"_a, "y"_a,
             "Returns x where the condition is true, and y elsewhere.");
  module.def("leaky_relu", layers::leaky_relu, "x"_a, "alpha"_a = 0.01,
             "Multiplies each negative element by alpha.");
  module.def("prelu", layers::prelu, "x"_a, "slope"_a,
             "Multiplies each negative element by its channel's slope.");
  module.def("mean", layers::mean, "x"_a, "Returns the mean of all elements, with the shape [1].");
  module.def("sum", layers::sum, "terms"_a, "Adds up variables of one shape.");
  module.def("scale", layers::scale, "x"_a, "scale"_a, "bias"_a = 0.0, "Returns scale * x + bias.");
  module.def("clip", layers::clip, "x"_a, "min"_a, "max"_a, "Bounds each element.");
  module.def("softmax", layers::softmax, "x"_a, "axis"_a = -1, "Turns scores into probabilities.");
  module.def(
      "matmul",
      [](VariableRef x, VariableRef y, bool transpose_x, bool transpose_y, double alpha) {
        return layers::matmul(x, y, {transpose_x, transpose_y, alpha});
      },
      "x"_a, "y"_a, nb::kw_only(), "transpose_x"_a = false, "transpose_y"_a = false,
      "alpha"_a = 1.0, "Returns alpha times the matrix product over the last two dimensions.");
  module.def("mul", layers::mul, "x"_a, "y"_a, "x_num_col_dims"_a = 1, "y_num_col_dims"_a = 1,
             "Returns the matrix product, after flattening each side to a matrix.");
  module.def("sequence_pool", layers::sequence_pool, "x"_a, "pool_type"_a, "pad_value"_a = 0.0,
             "Reduces each example's rows to one, by sum, average, sqrt, max, first or last.");
}

void bind_shapes(nb::module_& module) {
  // Python's lists may mix numbers and variables, so C++'s pairs of layers need only one function.
  for (const char* name : {"fill_constant", "full"}) {
    module.def(
        name,
        [](const Sizes& shape, const Dtype& dtype, double value) {
          return layers::full(shape, dtype_of(dtype), value);
        },
        "shape"_a, "dtype"_a, "value"_a, "Returns a tensor whose elements all equal the value.");
  }
  for (const char* name : {"reshape", "reshape_to"}) {
    module.def(name, layers::reshape_to, "x"_a, "shape"_a,
               "Gives x another shape, in which 0 copies a dimension and -1 takes what is left.");
  }
  module.def(
      "cast", [](VariableRef x, const Dtype& dtype) { return layers::cast(x, dtype_of(dtype)); },
      "x"_a, "dtype"_a, "Converts each element.");
  module.def("concat", layers::concat, "parts"_a, "axis"_a = 0, "Joins variables along the axis.");
  module.def("split", layers::split, "x"_a, "sections"_a, "axis"_a = -1,
             "Cuts x into parts of these sizes.");
  module.def("transpose", layers::transpose, "x"_a, "perm"_a, "Reorders the dimensions.");
  module.def("flatten", layers::flatten, "x"_a, "start_axis"_a = 0, "stop_axis"_a = -1,
             "Merges a run of dimensions into one.");
  module.def("squeeze", layers::squeeze, "x"_a, "axes"_a = Axes(), "Drops dimensions of 1.");
  module.def("unsqueeze", layers::unsqueeze, "x"_a, "axes"_a, "Inserts dimensions of 1.");
  module.def("stack", layers::stack, "parts"_a, "axis"_a = 0,
             "Joins variables along a new dimension.");
  module.def("expand", layers::expand, "x"_a, "shape"_a,
             "Broadcasts x to a shape, in which -1 keeps a dimension.");
  module.def("tile", layers::tile, "x"_a, "repeat_times"_a,
             "Repeats the whole of x along each of its last dimensions.");
  module.def("gather", layers::gather, "x"_a, "index"_a, "axis"_a = 0,
             "Picks positions along the axis.");
  module.def("shape", layers::shape, "x"_a, "Returns x's shape in each run, as int32.");
  module.def("size", layers::size, "x"_a, "axis"_a,
             "Returns one dimension's size, as a number if it is known. A shape may have either.");
  module.def("range", layers::range, "count"_a,
             "Returns the int64 numbers from 0 up to count - 1.");
  module.def("identity", layers::identity, "x"_a, "Returns x as another variable.");
  module.def(
      "constant",
      [](const Array& values, const Dtype& dtype) {
        return layers::constant(tensor_of(values, dtype_of(dtype), "values"));
      },
      "values"_a, "dtype"_a = "float32", "Returns a tensor of these values.");
  module.def("slice", layers::slice, "x"_a, "axes"_a, "starts"_a, "ends"_a,
             "decrease_axis"_a = Axes(),
             "Keeps a range along each of the axes, and drops those of decrease_axis.");
}

void bind_sequences_and_images(nb::module_& module) {
  module.def(
      "sequence_pad",
      [](VariableRef x, int64_t length) {
        const PaddedSequences padded = layers::sequence_pad(x, length);
        return std::pair(padded.values, padded.mask);
      },
      "x"_a, "length"_a = -1,
      "Pads each example's rows with zeros. Returns [examples, length, ...], and a bool mask of "
      "the items.");
  module.def("sequence_mask", layers::sequence_mask, "lengths"_a, "length"_a,
             "Returns a bool [..., length] that is true in the first lengths[...] places.");
  module.def(
      "attention", layers::attention, "query"_a, "key"_a, "value"_a, "mask"_a = nb::none(),
      "Returns softmax(query @ key^T / sqrt(width)) @ value, over the keys that the mask allows.");
  module.def(
      "conv2d",
      [](VariableRef x, VariableRef filter, const Shape& stride, const Shape& padding,
         bool same_padding, const Shape& dilation) {
        return layers::conv2d(x, filter, {stride, padding, same_padding}, dilation);
      },
      "x"_a, "filter"_a, nb::kw_only(), "stride"_a = Shape{1, 1}, "padding"_a = Shape{0, 0},
      "same_padding"_a = false, "dilation"_a = Shape{1, 1},
      "Slides a filter [outputs, channels, rows, columns] over [batch, channels, rows, columns].");
  module.def(
      "pool2d",
      [](VariableRef x, const Shape& size, const std::string& pool_type, const Shape& stride,
         const Shape& padding, bool same_padding) {
        return layers::pool2d(x, size, pool_type, {stride, padding, same_padding});
      },
      "x"_a, "size"_a, "pool_type"_a, nb::kw_only(), "stride"_a = Shape{1, 1},
      "padding"_a = Shape{0, 0}, "same_padding"_a = false,
      "Takes the max or the avg in each position of a window.");
}

void bind_counters(nb::module_& module) {
  module.def(
      "create_global_var",
      [](const Shape& shape, double value, const Dtype& dtype, const std::string& name) {
        return layers::create_global_var(shape, value, dtype_of(dtype), name);
      },
      "shape"_a, "value"_a, "dtype"_a = "float32", "name"_a = "",
      "Declares a variable that keeps its value between runs, but is not trained.");
  module.def("assign", layers::assign, "x"_a, "output"_a,
             "Gives such a variable the value of x on each run.");
  module.def(
      "topk",
      [](VariableRef x, int64_t k) {
        const TopK top = layers::topk(x, k);
        return std::pair(top.values, top.indices);
      },
      "x"_a, "k"_a, "Returns the k largest along the last dimension, and their indices.");
  module.def("accuracy", layers::accuracy, "scores"_a, "label"_a, "k"_a = 1,
             "Returns the share of the batch whose label is among its k highest scores.");
  module.def(
      "auc",
      [](VariableRef scores, VariableRef label, int64_t num_thresholds, int64_t slide_steps,
         const std::string& positives_name, const std::string& negatives_name) {
        const Auc auc = layers::auc(scores, label,
                                    {num_thresholds, slide_steps, positives_name, negatives_name});
        return std::tuple(auc.value, auc.positives, auc.negatives);
      },
      "scores"_a, "label"_a, nb::kw_only(), "num_thresholds"_a = AucOptions().num_thresholds,
      "slide_steps"_a = 0, "positives_name"_a = "", "negatives_name"_a = "",
      "Counts probabilities by class on each run. Returns the AUC, and both classes' counts.");
}

void bind_losses(nb::module_& module) {
  const int64_t ignored = CrossEntropyOptions().ignore_index;
  module.def(
      "sigmoid_cross_entropy_with_logits",
      [](VariableRef x, VariableRef label, int64_t ignore_index, bool normalize) {
        return layers::sigmoid_cross_entropy_with_logits(x, label, {ignore_index, normalize});
      },
      "x"_a, "label"_a, nb::kw_only(), "ignore_index"_a = ignored, "normalize"_a = false,
      "Returns the logistic loss of each logit.");
  for (const auto& [name, layer, doc] :
       {std::tuple("cross_entropy", &layers::cross_entropy,
                   "Returns each row's loss from its classes' probabilities."),
        {"softmax_with_cross_entropy", layers::softmax_with_cross_entropy,
         "Returns each row's loss from its classes' logits."}}) {
    module.def(
        name,
        [call = layer](VariableRef x, VariableRef label, bool soft_label, int64_t ignore_index) {
          return call(x, label, {soft_label, ignore_index});
        },
        "x"_a, "label"_a, nb::kw_only(), "soft_label"_a = false, "ignore_index"_a = ignored, doc);
  }
  module.def("binary_cross_entropy", layers::binary_cross_entropy, "p"_a, "label"_a,
             "Returns the logistic loss of each probability, with logarithms of at least -100.");
  module.def("log_loss", layers::log_loss, "p"_a, "label"_a, "epsilon"_a = 1e-4,
             "Returns the logistic loss of each probability.");
  module.def("square_error_cost", layers::square_error_cost, "x"_a, "label"_a,
             "Returns the square of each difference.");
}

}  // namespace

void bind_layers(nb::module_& module) {
  nb::module_ own = module.def_submodule(
      "layers", "The functions that build a model. Each appends ops to the default main program.");
  bind_layers_with_state(own);
  bind_arithmetic(own);
  bind_shapes(own);
  bind_sequences_and_images(own);
  bind_counters(own);
  bind_losses(own);
  own.def("custom", layers::custom, "type"_a, "inputs"_a, "attrs"_a = Attributes(),
          "output_slots"_a = std::vector<std::string>{"Out"}, "Appends any registered op.");
}

}  // namespace flotilla::python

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
              std::optional<int64_t> padding_idx, const std::optional<TableLimits>& limits) {
        return layer(
            ids, size,
            {attr_of(param_attr), dtype_of(dtype), padding_idx, limits.value_or(TableLimits())});
      },
      "ids"_a, nb::arg(size_name), nb::kw_only(), "param_attr"_a = nb::none(),
      "dtype"_a = "float32", "padding_idx"_a = nb::none(), "limits"_a = nb::none(), doc);
}

void bind_layers_with_state(nb::module_& module) {
  module.def(
      "data",
      [](const std::string& name, const std::vector<std::optional<int64_t>>& dims,
         const Dtype& dtype, int lod_level) {
        Shape shape;
        for (const std::optional<int64_t>& size : dims) shape.push_back(size.value_or(-1));
        return layers::data(name, shape, dtype_of(dtype), {lod_level});
      },
      "name"_a, "shape"_a, "dtype"_a = "float32", nb::kw_only(), "lod_level"_a = 0,
      "Declares an input. A first dimension of -1 or None is the batch's. With a lod_level of 1, "
      "each "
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
                                    {"sqrt", layers::sqrt}})
    module.def(name, layer, "x"_a, "Applies the function to each element.");
  for (const auto& [name, layer] : {std::pair("elementwise_add", &layers::elementwise_add),
                                    {"elementwise_sub", layers::elementwise_sub},
                                    {"elementwise_mul", layers::elementwise_mul},
                                    {"elementwise_div", layers::elementwise_div}}) {
    module.def(
        name, layer, "x"_a, "y"_a, "axis"_a = -1,
        "Returns x's shape. y lines up with x from `axis` on, or else with its last dimensions.");
  }
  for (const auto& [name, layer] :
       {std::pair("reduce_sum", &layers::reduce_sum), {"reduce_mean", layers::reduce_mean}}) {
    module.def(name, layer, "x"_a, "dims"_a = Axes(), "keep_dim"_a = false,
               "Reduces these dimensions, or all of them.");
  }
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
  module.def(
      "fill_constant",
      [](const Shape& shape, const Dtype& dtype, double value) {
        return layers::fill_constant(shape, dtype_of(dtype), value);
      },
      "shape"_a, "dtype"_a, "value"_a, "Returns a tensor whose elements all equal the value.");
  module.def(
      "cast", [](VariableRef x, const Dtype& dtype) { return layers::cast(x, dtype_of(dtype)); },
      "x"_a, "dtype"_a, "Converts each element.");
  module.def("concat", layers::concat, "parts"_a, "axis"_a = 0, "Joins variables along the axis.");
  module.def("split", layers::split, "x"_a, "sections"_a, "axis"_a = -1,
             "Cuts x into parts of these sizes.");
  module.def("transpose", layers::transpose, "x"_a, "perm"_a,
             "Reorders the dimensions after the batch's.");
  module.def("reshape", layers::reshape, "x"_a, "shape"_a,
             "Gives x another shape, in which 0 copies a dimension and -1 takes what is left.");
  module.def("slice", layers::slice, "x"_a, "axes"_a, "starts"_a, "ends"_a,
             "decrease_axis"_a = Axes(),
             "Keeps a range along each of the axes, and drops those of decrease_axis.");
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
  bind_losses(own);
  own.def("custom", layers::custom, "type"_a, "inputs"_a, "attrs"_a = Attributes(),
          "output_slots"_a = std::vector<std::string>{"Out"}, "Appends any registered op.");
}

}  // namespace flotilla::python

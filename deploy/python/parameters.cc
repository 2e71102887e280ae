// Binds what says how a parameter starts and is trained.
#include "flotilla/deploy/python/arrays.h"

namespace flotilla::python {
namespace {

void bind_initializers(nb::module_ module) {
  module.def("constant", initializer::constant, "value"_a, "Sets every element to the value.");
  module.def("uniform", initializer::uniform, "low"_a, "high"_a, "Draws each element uniformly.");
  module.def("normal", initializer::normal, "mean"_a, "standard_deviation"_a,
             "Draws each element from a normal distribution.");
  module.def("truncated_normal", initializer::truncated_normal, "mean"_a, "standard_deviation"_a,
             "Draws from a normal distribution, within two standard deviations of its mean.");
  module.def("xavier_uniform", initializer::xavier_uniform,
             "Draws each element uniformly within sqrt(6 / (fan_in + fan_out)) of 0.");
  module.def("xavier_normal", initializer::xavier_normal,
             "Draws each element from a normal distribution with xavier_uniform's variance.");
  module.def(
      "values",
      [](const Array& values, const Dtype& dtype) {
        return initializer::values(tensor_of(values, dtype_of(dtype), "values"));
      },
      "values"_a, "dtype"_a = "float32",
      "Starts a dense parameter of this type as a copy of an array.");
}

}  // namespace

void bind_parameters(nb::module_& module) {
  const nb::class_<Initializer> initializer_class(
      module, "Initializer",
      "A parameter's initial values, from a function of flotilla.initializer.");
  bind_initializers(module.def_submodule("initializer", "The initial values of parameters."));
  nb::class_<Regularizer>(module, "Regularizer",
                          "Adds l1 * sign(w) + l2 * w to each weight's gradient.")
      .def(nb::init<double, double>(), nb::kw_only(), "l1"_a = 0.0, "l2"_a = 0.0);
  nb::class_<ShowClick>(module, "ShowClick", "Makes a table count the shows and clicks of its ids.")
      .def(nb::init<Variable, Variable, bool>(), "show"_a, "click"_a, nb::kw_only(),
           "in_output"_a = false);
  nb::class_<RowScore>(module, "RowScore",
                       "Is nonclk_coeff * (shows - clicks) + click_coeff * clicks.")
      .def(nb::init<double, double>(), nb::kw_only(), "nonclk_coeff"_a = RowScore().nonclk_coeff,
           "click_coeff"_a = RowScore().click_coeff);
  nb::class_<RowFilter>(module, "RowFilter", "Says which of a table's rows a save keeps.")
      .def(
          "__init__",
          [](RowFilter* self, std::optional<int64_t> unseen_periods, double min_score,
             double min_new_score, const std::optional<RowScore>& score) {
            new (self)
                RowFilter{unseen_periods, min_score, min_new_score, score.value_or(RowScore())};
          },
          nb::kw_only(), "unseen_periods"_a = nb::none(), "min_score"_a = 0.0,
          "min_new_score"_a = 0.0, "score"_a = nb::none());
  nb::class_<TableLimits>(module, "TableLimits",
                          "Says which ids get a row, and how many rows are kept.")
      .def(nb::init<int64_t, double, int64_t>(), nb::kw_only(),
           "min_count"_a = TableLimits().min_count, "probability"_a = TableLimits().probability,
           "max_rows"_a = TableLimits().max_rows);
  nb::class_<ParamAttr>(
      module, "ParamAttr",
      "Names a parameter, and says how it starts and is trained. One name is one parameter.")
      .def(
          "__init__",
          [](ParamAttr* self, const std::string& name,
             const std::optional<Initializer>& initializer, double learning_rate,
             const std::optional<Regularizer>& regularizer, bool trainable) {
            new (self) ParamAttr{name, initializer.value_or(Initializer()), learning_rate,
                                 regularizer, trainable};
          },
          "name"_a = "", "initializer"_a = nb::none(), "learning_rate"_a = 1.0,
          "regularizer"_a = nb::none(), "trainable"_a = true)
      .def_ro("name", &ParamAttr::name);
}

}  // namespace flotilla::python

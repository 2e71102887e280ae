// Scores data with a loaded model.
#include <nanobind/ndarray.h>

#include "flotilla/deploy/cli/common_options.h"
#include "flotilla/deploy/python/arrays.h"
#include "flotilla/deploy/python/blocking.h"
#include "flotilla/fleet/tools.h"

namespace flotilla::python {
namespace {

job::ScoreOptions score_options(const job::LoadedModel& model, const DataFiles& data,
                                const std::vector<nb::bytes>& arguments, bool is_evaluation) {
  job::ScoreOptions options{.model = model};
  cli::OptionParser parser(is_evaluation ? "evaluate" : "predict", "", "");
  cli::add_scoring_options(parser, options);
  if (is_evaluation) cli::add_evaluation_options(parser, options);
  parse_keywords(parser, arguments);
  set_data(data, options.data);
  return options;
}

Array predict_rows(const job::LoadedModel& model, const DataFiles& data,
                   const std::vector<nb::bytes>& arguments, const std::stop_source& stop) {
  const job::ScoreOptions options = score_options(model, data, arguments, false);
  std::vector<double> scores;
  size_t rows = 0;
  DataType dtype = kFloat32;
  const auto add = [&](const job::ScoredRow& row) {
    const std::vector<double>& outputs = row.prediction.probabilities;
    if (outputs.empty()) scores.push_back(row.prediction.value);
    scores.insert(scores.end(), outputs.begin(), outputs.end());
    dtype = row.dtype;
    ++rows;
  };
  {
    const nb::gil_scoped_release released;
    job::predict(options, add, stop.get_token());
  }
  std::vector<size_t> shape = {rows};
  if (scores.size() != rows) shape.push_back(scores.size() / rows);
  // The array only views `scores`, and `astype` copies it.
  return Array(nb::ndarray<nb::numpy, double>(scores.data(), shape.size(), shape.data())
                   .cast(nb::rv_policy::reference)
                   .attr("astype")(dtype == kFloat32 ? "float32" : "float64"));
}

std::string evaluate_rows(const job::LoadedModel& model, const DataFiles& data,
                          const std::vector<nb::bytes>& arguments, const std::stop_source& stop) {
  const job::ScoreOptions options = score_options(model, data, arguments, true);
  const nb::gil_scoped_release released;
  return job::to_json(job::evaluate(options, stop.get_token()));
}

job::LoadedModel load_model(const nb::bytes& folder) {
  const std::string path = text_of(folder);
  return computing([&] { return job::LoadedModel(path); });
}

void bind_predictor(nb::module_& module) {
  using Rows = std::vector<std::string>;
  nb::class_<Prediction>(module, "Prediction", "One row's result.")
      .def_ro("value", &Prediction::value,
              "The positive class's probability, the number, or the probability of `label`.")
      .def_ro("label", &Prediction::label, "For the softmax loss, the likeliest class.")
      .def_ro("probabilities", &Prediction::probabilities, "One for each class or label.");
  nb::class_<Predictor>(module, "Predictor", "Scores rows of text. Any thread may use it.")
      .def(
          "__init__",
          [](Predictor* self, const Path& folder, const Rows& columns,
             const std::optional<std::string>& delimiter) {
            computing([&] {
              new (self) Predictor(folder, {.columns = columns, .delimiter = delimiter});
            });
          },
          "folder"_a, nb::kw_only(), "columns"_a = nb::tuple(), "delimiter"_a = nb::none(),
          "Rows have training's columns, with or without the label, unless `columns` names others.")
      .def("schema", &Predictor::schema)
      .def(
          "predict",
          [](const Predictor& self, const Rows& rows) {
            return computing([&] { return self.predict(rows); });
          },
          "rows"_a)
      .def("predict_row", &Predictor::predict_row, "row"_a,
           nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace

void bind_scoring(nb::module_& module) {
  bind_predictor(module);
  using job::LoadedModel;
  nb::class_<LoadedModel>(module, "LoadedModel")
      .def_static("load", load_model)
      .def_prop_ro("labels", [](const LoadedModel& model) { return model.schema().labels(); })
      .def_prop_ro("classes", [](const LoadedModel& model) { return model.schema().classes(); })
      .def("predict", predict_rows)
      .def("evaluate", evaluate_rows);
}

}  // namespace flotilla::python

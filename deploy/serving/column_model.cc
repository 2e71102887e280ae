// Serves a model that has a schema.
#include "flotilla/deploy/serving/request_rows.h"
#include "flotilla/deploy/serving/served_model.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/trainer/scoring/scorer.h"

namespace flotilla::serving {
namespace {

class ColumnModel final : public ServedModel {
 public:
  explicit ColumnModel(const MappedModel& mapped)
      : model_(trained_model_of(mapped)),
        plan_{SchemaAccess::of(model_.schema), /*labelled=*/false},
        columns_(plan_.schema),
        has_classes_(!model_.schema.classes().empty()),
        width_(std::max(output_count(plan_.schema), 1)) {
    for (int c = 0; c < plan_.schema.columns_size(); ++c) {
      if (plan_.needs(c)) inputs_.push_back(spec_of(plan_.schema.columns(c)));
    }
    const Datatype type = datatype_of(model_.schema.dtype());
    if (has_classes_) {
      outputs_ = {{"class", Datatype::kBytes, {-1}}, {"probabilities", type, {-1, width_}}};
    } else {
      outputs_ = {{"score", type, width_ == 1 ? Shape{-1} : Shape{-1, width_}}};
    }
    prepare();
  }

  std::vector<OutputTensor> infer(const Request& request, int64_t rows) const override {
    RequestRows source(plan_, columns_, request);
    const std::vector<Prediction> predictions =
        workers_.with_one([&] { return std::make_unique<Worker>(plan_, model_); },
                          [&](Worker& worker) { return worker.score(source, rows); });
    std::vector<OutputTensor> outputs;
    for (const TensorSpec& spec : outputs_) outputs.emplace_back(spec).shape.front() = rows;
    with_float_type(model_.schema.dtype(), [&]<typename T>(T) {
      T* out = overwrite<T>(outputs.back().numbers, outputs.back().shape);
      for (const Prediction& prediction : predictions) {
        if (has_classes_) outputs.front().texts.push_back(prediction.label);
        if (prediction.probabilities.empty()) *out++ = static_cast<T>(prediction.value);
        for (const double probability : prediction.probabilities)
          *out++ = static_cast<T>(probability);
      }
    });
    return outputs;
  }

 private:
  struct Worker {
    Worker(const ReadingPlan& plan, const TrainedModel& model) : parser(plan), scorer(model) {}

    std::vector<Prediction> score(RequestRows& source, int64_t count) {
      std::vector<Prediction> all;
      while (std::ssize(all) < count) {
        const size_t size = std::min(rows.size(), count - all.size());
        for (size_t i = 0; i < size; ++i)
          parser.parse(source.row(static_cast<int64_t>(all.size() + i)), rows[i]);
        std::ranges::move(scorer.score(std::span(rows).first(size)), std::back_inserter(all));
      }
      return all;
    }

    RowParser parser;
    Scorer scorer;
    std::vector<Row> rows = std::vector<Row>(Scorer::kLargeBatchRows);
  };

  static TensorSpec spec_of(const Column& column) {
    if (column.role() != Column::NUMBERS) return {column.name(), Datatype::kBytes, {-1}};
    return {column.name(), Datatype::kFloat64,
            column.width() == 1 ? Shape{-1} : Shape{-1, column.width()}};
  }

  // Scores a row of missing values, so that the first request finds the program prepared.
  void prepare() const try {
    Request request;
    for (const TensorSpec& input : inputs_)
      request.inputs.push_back({{input.name, Datatype::kBytes, {1}}, {Missing()}});
    infer(request, 1);
  } catch (const Error&) {
    return;  // A model of a user's own may refuse such a row.
  }

  TrainedModel model_;
  ReadingPlan plan_;
  ColumnsByName columns_;
  bool has_classes_;
  int64_t width_;
  mutable Pool<Worker> workers_;
};

}  // namespace

std::unique_ptr<ServedModel> serve_by_columns(const MappedModel& model) {
  return std::make_unique<ColumnModel>(model);
}

}  // namespace flotilla::serving

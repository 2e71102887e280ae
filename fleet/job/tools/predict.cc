// Scores files with a saved model.
#include <cmath>

#include "flotilla/fleet/job/tools/file_scorer.h"
#include "flotilla/fleet/job/tools/score_file.h"
#include "flotilla/fleet/tools.h"
#include "flotilla/runtime/tensor/shape.h"
#include "flotilla/trainer/data/files/input_files.h"

namespace flotilla::job {
namespace {

// What each of a model's predictions holds.
struct PredictionShape {
  explicit PredictionShape(const TrainedModel& model)
      : dtype(model.schema.dtype()),
        outputs(model.schema.classes().size()),
        has_label(outputs != 0) {
    if (model.schema.labels().size() > 1) outputs = model.schema.labels().size();
    if (!model.is_raw) return;
    for (const Variable& target : model.network.targets) {
      outputs += element_count(target.shape(), 1);
      if (target.dtype() != kFloat32) dtype = kFloat64;
    }
  }

  Prediction of_bad_row() const { return {NAN, "nan", std::vector<double>(outputs, NAN)}; }

  DataType dtype;
  size_t outputs;  // The size of Prediction::probabilities.
  bool has_label;
};

TableWriter::Layout score_columns(const FileScorer& scorer, const PredictionShape& shape) {
  TableWriter::Layout layout{scorer.kept_names(), {}, shape.dtype == kFloat32};
  if (shape.has_label) layout.text_columns.emplace_back("class");
  for (const std::string& name : scorer.schema().classes())
    layout.number_columns.push_back("probability_" + name);
  const std::vector<std::string> labels = scorer.schema().labels();
  for (size_t i = 0; !shape.has_label && i < shape.outputs; ++i) {
    layout.number_columns.push_back(labels.empty() ? fmt::format("output_{}", i)
                                                   : "score_" + labels[i]);
  }
  if (shape.outputs == 0) layout.number_columns.emplace_back("score");
  return layout;
}

}  // namespace

void predict(const ScoreOptions& options, const std::function<void(const ScoredRow&)>& on_row,
             const std::stop_token& stop) {
  FileScorer scorer(options, false);
  const PredictionShape shape(scorer.model());
  const Prediction skipped = shape.of_bad_row();
  scorer.check_and_run(stop, [&](const Row& row, const Prediction* prediction) {
    const bool is_bad = prediction == nullptr;
    on_row({row.kept, is_bad ? skipped : *prediction, is_bad, shape.has_label, shape.dtype});
  });
}

// The file appears only at the end, so the rows need not be checked beforehand.
void predict_to_file(const ScoreOptions& options, const ScoreFileOptions& output,
                     const std::stop_token& stop) {
  refuse_to_replace_data(expand_paths(options.data), output.path);
  check_score_file(output);
  FileScorer scorer(options, false);
  const PredictionShape shape(scorer.model());
  const Prediction skipped = shape.of_bad_row();
  const std::unique_ptr<TableWriter> file =
      open_score_file(output.path, score_columns(scorer, shape));
  std::vector<std::string> texts;
  scorer.run(stop, [&](const Row& row, const Prediction* scored) {
    const Prediction& prediction = scored != nullptr ? *scored : skipped;
    texts = row.kept;
    if (shape.has_label) texts.push_back(scored != nullptr ? scored->label : "");
    file->add(texts, shape.outputs == 0 ? std::span(&prediction.value, 1)
                                        : std::span(prediction.probabilities));
  });
  file->finish();
}

}  // namespace flotilla::job

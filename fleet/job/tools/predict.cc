// Scores files with a saved model.
#include <cmath>

#include "flotilla/fleet/job/records/evaluation.h"
#include "flotilla/fleet/job/records/schema_text.h"
#include "flotilla/fleet/job/tools/unknown_ids.h"
#include "flotilla/fleet/tools.h"
#include "flotilla/runtime/tensor/shape.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/rows/bad_rows.h"
#include "flotilla/trainer/data/rows/text_rows.h"
#include "flotilla/trainer/scoring/scorer.h"

namespace flotilla::job {
namespace {

// A column that training never saw may be kept too.
ReadingPlan plan_for(const DataSchema& schema, const ScoreOptions& options, bool labelled) {
  ReadingPlan plan{SchemaAccess::of(schema.with_layout(options.layout)), labelled};
  if (plan.schema.positions().empty()) {
    for (const Column& column : plan.schema.columns()) plan.schema.add_positions(column.name());
  }
  for (const std::string& pattern : options.keep) {
    if (columns_matching(plan.schema, pattern).empty())
      add_column(plan.schema, pattern, Column::IGNORED);
    for (const int column : columns_matching(plan.schema, pattern)) plan.kept.push_back(column);
  }
  return plan;
}

class FileScorer {
 public:
  FileScorer(const ScoreOptions& options, bool labelled)
      : files_(expand_paths(options.data)),
        model_(load_trained_model(options.model_dir)),
        plan_(plan_for(model_.schema, options, labelled)),
        bad_rows_(options.max_bad_rows) {}

  const TrainedModel& model() const { return model_; }
  const DataSchema& schema() const { return model_.schema; }
  const LabelReader& labels() const { return parser_.labels(); }
  int64_t bad_rows() const { return bad_rows_.count(); }

  // Calls `use(row, prediction)` for each row in order. The prediction of a bad row is null.
  template <typename Use>
  void run(const std::stop_token& stop, Use use) try {
    TextRows texts(files_, plan_);
    Scorer scorer(model_);
    UnknownIds unknown_ids(model_);
    std::vector<Row> batch(Scorer::kBatchRows);
    size_t count = 0;
    const auto flush = [&] {
      const std::vector<Prediction> predictions = scorer.score(std::span(batch).first(count));
      for (size_t i = 0; i < count; ++i) {
        unknown_ids.add(batch[i]);
        use(batch[i], &predictions[i]);
      }
      count = 0;
    };
    while (const std::optional<TextRow> text = texts.next()) {
      if (stop.stop_requested()) fail(ErrorCode::kCancelled, "scoring was cancelled");
      const size_t position = count;
      if (!bad_rows_.parse(parser_, *text, batch[position])) {
        flush();
        use(batch[position], nullptr);
      } else if (++count == batch.size()) {
        flush();
      }
    }
    flush();
    unknown_ids.warn();
    if (bad_rows() != 0) log(LogLevel::kWarning, "bad rows skipped: {}", bad_rows());
  } catch (const Error& error) {
    if (!model_.is_raw || error.code() != ErrorCode::kBadData) throw;
    fail(error.code(), "{}; the model's slots are {}, in that order unless --columns gives another",
         error.what(), quote_some(model_.network.feed_names));
  }

 private:
  DataFiles files_;
  TrainedModel model_;
  ReadingPlan plan_;
  RowParser parser_{plan_};
  BadRows bad_rows_;
};

}  // namespace

void predict(const ScoreOptions& options, const std::function<void(const ScoredRow&)>& on_row,
             const std::stop_token& stop) {
  FileScorer scorer(options, false);
  const bool is_raw = scorer.model().is_raw;
  DataType dtype = scorer.schema().dtype();
  size_t outputs = scorer.schema().classes().size();
  for (const Variable& target : is_raw ? scorer.model().network.targets : std::vector<Variable>()) {
    outputs += element_count(target.shape(), 1);
    if (target.dtype() != kFloat32) dtype = kFloat64;
  }
  const Prediction skipped{NAN, "nan", std::vector<double>(outputs, NAN)};
  const bool has_label = outputs != 0 && !is_raw;
  scorer.run(stop, [&](const Row& row, const Prediction* prediction) {
    const bool is_bad = prediction == nullptr;
    on_row({row.kept, is_bad ? skipped : *prediction, is_bad, has_label, dtype});
  });
}

Metrics evaluate(const ScoreOptions& options, const std::stop_token& stop) {
  FileScorer scorer(options, true);
  if (scorer.model().is_raw)
    fail(ErrorCode::kConfiguration,
         "a model of Paddle's does not say what its label is, so it can only predict");
  Evaluation evaluation(scorer.schema());
  scorer.run(stop, [&](const Row& row, const Prediction* prediction) {
    if (prediction != nullptr) evaluation.add(*prediction, row.label);
  });
  if (evaluation.rows() == 0) fail(ErrorCode::kBadData, "the data has no rows");
  log_label_counts(scorer.schema(), scorer.labels().counts(), "--data");
  return evaluation.metrics(scorer.bad_rows());
}

}  // namespace flotilla::job

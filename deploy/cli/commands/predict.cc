// The commands that score data with a saved model.
#include <fmt/format.h>

#include "flotilla/deploy/cli/commands/commands.h"
#include "flotilla/deploy/cli/evaluation.h"
#include "flotilla/deploy/cli/label_counts.h"
#include "flotilla/deploy/cli/unknown_ids.h"
#include "flotilla/runtime/tensor/shape.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/rows/bad_rows.h"
#include "flotilla/trainer/data/rows/text_rows.h"
#include "flotilla/trainer/scoring/scorer.h"

namespace flotilla {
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

  // use(row, its prediction) for each row in order, with null for a row that is skipped.
  template <typename Use>
  void run(Use use) try {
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

// The fewest digits that give the number back, and a tab.
void append_number(double value, DataType dtype, std::string& text) {
  if (dtype == kFloat32) {
    fmt::format_to(std::back_inserter(text), "{}\t", static_cast<float>(value));
  } else {
    fmt::format_to(std::back_inserter(text), "{}\t", value);
  }
}

}  // namespace

void predict(const ScoreOptions& options) {
  constexpr size_t kChunkBytes = 16 << 10;
  FileScorer scorer(options, false);
  const bool is_raw = scorer.model().is_raw;
  DataType dtype = scorer.schema().dtype();
  size_t listed = scorer.schema().classes().size();
  for (const Variable& target : is_raw ? scorer.model().network.targets : std::vector<Variable>()) {
    listed += element_count(target.shape(), 1);
    if (target.dtype() != kFloat32) dtype = kFloat64;
  }
  const Prediction skipped{NAN, "nan", std::vector<double>(listed, NAN)};
  std::string text;
  scorer.run([&](const Row& row, const Prediction* given) {
    const Prediction& prediction = given != nullptr ? *given : skipped;
    for (const std::string& cell : row.kept) (text += printable(cell)) += '\t';
    if (listed == 0) append_number(prediction.value, dtype, text);
    if (listed != 0 && !is_raw) (text += printable(prediction.label)) += '\t';
    for (const double probability : prediction.probabilities)
      append_number(probability, dtype, text);
    text.back() = '\n';
    if (text.size() >= kChunkBytes) print_result(std::exchange(text, {}));
  });
  print_result(text);
}

void evaluate(const ScoreOptions& options) { print_result(json_text(metrics_of(options))); }

Json metrics_of(const ScoreOptions& options) {
  FileScorer scorer(options, true);
  if (scorer.model().is_raw)
    fail(ErrorCode::kConfiguration,
         "a model of Paddle's does not say what its label is, so it can only predict");
  Evaluation evaluation(scorer.schema());
  scorer.run([&](const Row& row, const Prediction* prediction) {
    if (prediction != nullptr) evaluation.add(*prediction, row.label);
  });
  if (evaluation.rows() == 0) fail(ErrorCode::kBadData, "the data has no rows");
  log_label_counts(scorer.schema(), scorer.labels().counts(), "--data");
  Json metrics = evaluation.json();
  metrics["bad_rows"] = scorer.bad_rows();
  return metrics;
}

}  // namespace flotilla

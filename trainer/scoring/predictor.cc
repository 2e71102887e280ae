#include "flotilla/trainer/predictor.h"

#include <mutex>

#include "flotilla/runtime/base/cancellation.h"
#include "flotilla/trainer/data/formats/file_format.h"
#include "flotilla/trainer/scoring/scorer.h"

namespace flotilla {

struct Predictor::State {
  std::unique_ptr<Scorer> borrow() {
    const std::lock_guard lock(mutex);
    if (idle.empty()) return std::make_unique<Scorer>(model);
    std::unique_ptr<Scorer> scorer = std::move(idle.back());
    idle.pop_back();
    return scorer;
  }

  void give_back(std::unique_ptr<Scorer> scorer) {
    const std::lock_guard lock(mutex);
    idle.push_back(std::move(scorer));
  }

  TrainedModel model;
  ReadingPlan plan;
  std::mutex mutex = {};
  std::vector<std::unique_ptr<Scorer>> idle = {};
};

Predictor::Predictor(const std::filesystem::path& folder, const FileLayout& layout) {
  const TrainedModel model = load_trained_model(folder, MappedFile::Residence::kCopied);
  FileLayout positional = layout;
  positional.no_header = true;
  state_.reset(new State{model, {SchemaAccess::of(model.schema.with_layout(positional)), false}});
}

const DataSchema& Predictor::schema() const { return state_->model.schema; }

std::vector<Prediction> Predictor::predict(const std::vector<std::string>& rows) const {
  constexpr const char* kSource = "the rows to predict";
  if (rows.empty()) return {};
  const ReadingPlan& plan = state_->plan;
  const std::unique_ptr<Format> format =
      format_named(format_of_text(rows.front(), plan.schema.format())).make(plan);
  format->set_file(kSource);
  LineReader first(rows.front(), kSource);
  format->read_head(first);
  if (first.line_number() != 0)
    fail(ErrorCode::kBadData,
         "the first row is a header; give its names to the Predictor as the layout's columns");

  RowParser parser(plan);
  std::vector<Row> parsed(rows.size());
  const InterruptionCheck check_interruption;
  for (size_t i = 0; i < rows.size(); ++i) {
    check_interruption();
    std::string_view text = without_byte_order_mark(rows[i]);
    if (text.size() > kLongestLine)
      fail(ErrorCode::kBadData, "row {} is longer than the limit of {} MiB", i + 1,
           kLongestLine >> 20);
    text = text.substr(0, text.find_last_not_of("\r\n") + 1);
    parser.parse({text, format.get(), static_cast<int64_t>(i) + 1}, parsed[i]);
  }
  std::unique_ptr<Scorer> scorer = state_->borrow();
  std::vector<Prediction> predictions = scorer->score(parsed);
  state_->give_back(std::move(scorer));
  return predictions;
}

Prediction Predictor::predict_row(const std::string& row) const { return predict({row}).front(); }

}  // namespace flotilla

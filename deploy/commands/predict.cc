// The commands that score data with a saved model.
#include <fmt/format.h>

#include "flotilla/deploy/commands/commands.h"
#include "flotilla/deploy/commands/scoring.h"
#include "flotilla/deploy/results.h"
#include "flotilla/trainer/data/input_files.h"
#include "flotilla/trainer/data/streamed_lines.h"
#include "flotilla/trainer/inference_model.h"
#include "flotilla/trainer/storage/record_file.h"

namespace flotilla {
namespace {

// `folder` is what train was given as --output, or the model folder in it.
InferenceModel load_trained_model(const std::filesystem::path& folder) {
  const std::filesystem::path found = exists(folder / kModelFile) ? folder : folder / "model";
  if (!exists(found / kModelFile)) {
    fail(ErrorCode::kConfiguration, "--model-dir is {}, which holds no model",
         quote(folder.native()));
  }
  InferenceModel model = load_inference_model(found);
  if (!model.metadata.contains(kFormatKey) || model.targets.size() != 1) {
    fail(ErrorCode::kConfiguration,
         "the model in {} was not made by flotilla train, so it does not say how to read data; "
         "open it with load_inference_model",
         quote(folder.native()));
  }
  return model;
}

// use(batch, probabilities) for each batch, in order.
template <typename Use>
void score(const ScoreOptions& options, bool labelled, Use use) {
  StreamedLines lines(expand_paths(options.data));
  const InferenceModel model = load_trained_model(options.model_dir);
  BatchReader reader(lines, {model.metadata.at(kFormatKey), kScoringBatchSize,
                             model.targets.front().dtype(), labelled});
  Executor executor(CPUPlace(), model.scope);
  while (const std::optional<Batch> batch = reader.next()) {
    Feed inputs = batch->feed;
    inputs.erase(kLabelFeed);
    use(*batch, executor.run(model.program, inputs, model.targets).front());
  }
}

}  // namespace

void predict(const ScoreOptions& options) {
  score(options, false, [](const Batch& /*batch*/, const Tensor& probabilities) {
    with_float_type(probabilities.dtype(), [&]<typename T>(T) {
      print_result(fmt::format("{}\n", fmt::join(probabilities.values<T>(), "\n")));
    });
  });
}

void evaluate(const ScoreOptions& options) { print_result(json_text(metrics_of(options))); }

Json metrics_of(const ScoreOptions& options) {
  BinaryMetrics metrics;
  score(options, true, [&](const Batch& batch, const Tensor& probabilities) {
    add_scores(batch, probabilities, metrics);
  });
  if (metrics.rows() == 0) fail(ErrorCode::kBadData, "the data has no rows");
  return metrics_json(metrics);
}

}  // namespace flotilla

#include "flotilla/fleet/job/records/evaluation.h"
#include "flotilla/fleet/job/records/text.h"
#include "flotilla/fleet/tools.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/os/file.h"
#include "flotilla/trainer/data/synthetic/click_generator.h"
#include "flotilla/trainer/data/text/text_file_writer.h"

namespace flotilla::job {

GenerateSummary generate(const GenerateOptions& options, const std::stop_token& stop) {
  constexpr size_t kChunkBytes = 1 << 20;
  const std::filesystem::file_status existing = std::filesystem::symlink_status(options.output);
  if (options.output == "-" || (exists(existing) && !is_regular_file(existing))) {
    fail(ErrorCode::kConfiguration, "--output is {}; it must be a regular file, or a new one",
         quote(options.output));
  }
  if (!options.overwrite) refuse_to_replace(options.output);
  TextFileWriter file(options.output);
  const ClickGenerator generator(options.seed);
  BinaryMetrics best;
  std::string text;
  for (int64_t row = 0; row < options.rows; ++row) {
    const ClickGenerator::Click click = generator.append_row(row, text);
    best.add(click.probability, click.clicked);
    if (text.size() < kChunkBytes) continue;
    if (stop.stop_requested()) fail(ErrorCode::kCancelled, "generating was cancelled");
    file.write(text);
    text.clear();
  }
  file.write(text);
  file.commit();
  return {std::ssize(best.scores(true)), logistic_metrics(best)};
}

std::string to_json(const GenerateSummary& summary) {
  return json_text({{"rows", summary.best.rows},
                    {"clicks", summary.clicks},
                    {"best_auc", or_null(summary.best.auc)},
                    {"best_log_loss", or_null(summary.best.log_loss)}});
}

}  // namespace flotilla::job

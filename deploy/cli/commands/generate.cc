#include "flotilla/deploy/cli/commands/commands.h"
#include "flotilla/deploy/cli/evaluation.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/os/file.h"
#include "flotilla/trainer/data/synthetic/click_generator.h"

namespace flotilla {

void generate(const GenerateOptions& options) {
  constexpr size_t kChunkBytes = 1 << 20;
  const std::filesystem::file_status existing = std::filesystem::symlink_status(options.output);
  if (options.output == "-" || (exists(existing) && !is_regular_file(existing))) {
    fail(ErrorCode::kConfiguration, "--output is {}; it must be a regular file, or a new one",
         quote(options.output));
  }
  const PendingFile file(options.output);
  const ClickGenerator generator(options.seed);
  BinaryMetrics best;
  std::string text;
  for (int64_t row = 0; row < options.rows; ++row) {
    const ClickGenerator::Click click = generator.append_row(row, text);
    best.add(click.probability, click.clicked);
    if (text.size() < kChunkBytes) continue;
    file.write(text);
    text.clear();
  }
  file.write(text);
  file.commit();
  const Json metrics = metrics_json(best);
  print_result(json_text({{"rows", options.rows},
                          {"clicks", best.scores(true).size()},
                          {"best_auc", metrics["auc"]},
                          {"best_log_loss", metrics["log_loss"]}}));
}

}  // namespace flotilla

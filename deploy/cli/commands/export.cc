#include "flotilla/deploy/cli/commands/commands.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/trainer/paddle/export_model.h"
#include "flotilla/trainer/scoring/scorer.h"

namespace flotilla {

void export_model(const ExportOptions& options) {
  const InferenceModel model = load_inference_model(model_path_in(options.model_dir));
  const auto write = options.format == "paddle" ? export_for_paddle : export_for_numpy;
  for (const std::string& path : write(model, options.output)) print_result(printable(path) + "\n");
}

}  // namespace flotilla

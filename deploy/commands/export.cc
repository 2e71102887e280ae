#include "flotilla/deploy/commands/commands.h"
#include "flotilla/runtime/fail.h"
#include "flotilla/trainer/exchange/export_model.h"
#include "flotilla/trainer/scorer.h"

namespace flotilla {

void export_model(const ExportOptions& options) {
  const InferenceModel model = load_inference_model(model_path_in(options.model_dir));
  const auto write = options.format == "paddle" ? export_for_paddle : export_for_numpy;
  for (const std::string& path : write(model, options.output)) print_result(printable(path) + "\n");
}

}  // namespace flotilla

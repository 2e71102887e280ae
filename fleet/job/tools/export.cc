#include "flotilla/fleet/tools.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/trainer/paddle/export_model.h"
#include "flotilla/trainer/scoring/scorer.h"

namespace flotilla::job {

std::vector<std::string> export_model(const ExportOptions& options) {
  if (options.output.empty()) fail(ErrorCode::kConfiguration, "--output is required");
  const InferenceModel model = load_inference_model(model_path_in(options.model_dir));
  if (options.format == ExportFormat::kPaddle)
    return export_for_paddle(model, options.output, options.overwrite, options.feed_names);
  return export_for_numpy(model, options.output, options.overwrite);
}

}  // namespace flotilla::job

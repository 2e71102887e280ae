#include "flotilla/fleet/job/tools/category_vectors.h"
#include "flotilla/fleet/job/tools/smaller_model.h"
#include "flotilla/fleet/tools.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/trainer/paddle/export_model.h"
#include "flotilla/trainer/saving/model_folder.h"

namespace flotilla::job {

std::vector<std::string> export_model(const ExportOptions& options) {
  if (options.output.empty()) fail(ErrorCode::kConfiguration, "--output is required");
  if (options.format == ExportFormat::kFlotilla) return {export_smaller_model(options)};
  if (options.dtype != TableType::kUnchanged)
    fail(ErrorCode::kConfiguration, "--dtype is only for --format flotilla");
  if (options.format == ExportFormat::kParquet) return {export_category_vectors(options)};
  if (!options.data.paths.empty())
    fail(ErrorCode::kConfiguration, "--data is only for --format parquet, and for --dtype");
  const InferenceModel model = load_inference_model(model_path_in(options.model_dir));
  if (options.format == ExportFormat::kPaddle)
    return export_for_paddle(model, options.output, options.overwrite, options.feed_names);
  return export_for_numpy(model, options.output, options.overwrite);
}

}  // namespace flotilla::job

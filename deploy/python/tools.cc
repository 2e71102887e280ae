// Describes data and stored values, and exports models.
#include "flotilla/deploy/cli/common_options.h"
#include "flotilla/deploy/python/blocking.h"

namespace flotilla::python {
namespace {

std::string inspect_paths_or_table(const DataFiles& given,
                                   const std::vector<nb::bytes>& arguments) {
  DataFiles data;
  SchemaOptions schema;
  cli::OptionParser parser("inspect", "", "");
  cli::add_inspection_options(parser, data, schema);
  parse_keywords(parser, arguments);
  set_data(given, data);
  return blocking([&] { return cli::inspect_data_or_path(data, schema); });
}

}  // namespace

void bind_tools(nb::module_& module) {
  module.def("inspect", inspect_paths_or_table);
  module.def(
      "export_model",
      [](const Path& model_dir, const Path& output, const std::string& format, bool overwrite,
         const std::map<std::string, std::string>& feed_names) {
        const job::ExportOptions options{model_dir,
                                         enum_of<job::ExportFormat>(format, {"paddle", "npy"}),
                                         output, overwrite, feed_names};
        const std::vector<std::string> paths = blocking([&] { return job::export_model(options); });
        return std::vector<Path>(paths.begin(), paths.end());
      },
      "model_dir"_a, "output"_a, nb::kw_only(), "format"_a, "overwrite"_a = false,
      "feed_names"_a = nb::dict(),
      "Writes a model as \"paddle\" or \"npy\" files, whose paths start with `output`.");
}

}  // namespace flotilla::python

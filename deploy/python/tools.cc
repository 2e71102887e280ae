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
         const std::map<std::string, std::string>& feed_names, const std::string& dtype,
         const std::vector<Path>& data) {
        const job::ExportOptions options{
            model_dir,
            enum_of<job::ExportFormat>(format, {"paddle", "npy", "flotilla", "parquet"}),
            output,
            overwrite,
            feed_names,
            enum_of<job::TableType>(dtype, {"unchanged", "float16", "int8"}),
            {{data.begin(), data.end()}}};
        const std::vector<std::string> paths = blocking([&] { return job::export_model(options); });
        return std::vector<Path>(paths.begin(), paths.end());
      },
      "model_dir"_a, "output"_a, nb::kw_only(), "format"_a, "overwrite"_a = false,
      "feed_names"_a = nb::dict(), "dtype"_a = "unchanged", "data"_a = nb::list(),
      "Writes a model as `flotilla export` does, and returns the files' paths. `data` is a list of "
      "paths.");
}

}  // namespace flotilla::python

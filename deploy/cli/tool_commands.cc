// The subcommands that make one call of fleet/tools.h and print its result.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "flotilla/deploy/cli/commands.h"
#include "flotilla/deploy/cli/common_options.h"
#include "flotilla/deploy/launcher/exit_code.h"
#include "flotilla/fleet/tools.h"

namespace flotilla::cli {
namespace {

void add_model_and_data(OptionParser& parser, job::ScoreOptions& options) {
  parser.one({"--model-dir", "DIR",
              "The --output of train, the model/ in it, or a model of Paddle's", true},
             set_text(options.model_dir));
  add_paths(parser, {"--data", "PATH...", "Files, globs, folders, or - for standard input", true},
            options.data.paths);
  add_scoring_options(parser, options);
  add_log_level(parser);
}

// Appends the fewest digits that give the number back, and a tab.
void append_number(double value, DataType dtype, std::string& text) {
  if (dtype == kFloat32) {
    fmt::format_to(std::back_inserter(text), "{}\t", static_cast<float>(value));
  } else {
    fmt::format_to(std::back_inserter(text), "{}\t", value);
  }
}

void append_line(const job::ScoredRow& row, std::string& text) {
  const Prediction& prediction = row.prediction;
  for (const std::string& cell : row.kept) (text += printable(cell)) += '\t';
  if (prediction.probabilities.empty()) append_number(prediction.value, row.dtype, text);
  if (row.has_label) (text += printable(prediction.label)) += '\t';
  for (const double probability : prediction.probabilities)
    append_number(probability, row.dtype, text);
  text.back() = '\n';
}

}  // namespace

int run_predict(OptionParser& parser, const Arguments& arguments) {
  job::ScoreOptions options;
  add_model_and_data(parser, options);
  parser.list({"--keep", "COL,...", "Columns to print before each prediction"}, options.keep);
  job::ScoreFileOptions output;
  parser.one(
      {"--output", "FILE", "Write named columns to this .parquet or .csv, and print nothing"},
      set_text(output.path));
  parser.flag("--overwrite", "Replace that file if it is there already", output.overwrite);
  if (!parser.parse(arguments)) return kExitDone;
  if (!output.path.empty()) {
    job::predict_to_file(options, output);
    return kExitDone;
  }
  constexpr size_t kChunkBytes = 16 << 10;
  std::string text;
  job::predict(options, [&](const job::ScoredRow& row) {
    append_line(row, text);
    if (text.size() >= kChunkBytes) print_result(std::exchange(text, {}));
  });
  print_result(text);
  return kExitDone;
}

int run_evaluate(OptionParser& parser, const Arguments& arguments) {
  job::ScoreOptions options;
  add_model_and_data(parser, options);
  add_evaluation_options(parser, options);
  if (parser.parse(arguments)) print_result(job::to_json(job::evaluate(options)));
  return kExitDone;
}

int run_inspect(OptionParser& parser, const Arguments& arguments) {
  DataFiles data;
  SchemaOptions schema;
  parser.operands("PATH", "Data; or an output folder, a model, a checkpoint or persistables",
                  data.paths);
  add_log_level(parser);
  add_inspection_options(parser, data, schema);
  if (parser.parse(arguments)) print_result(inspect_data_or_path(data, schema));
  return kExitDone;
}

int run_export(OptionParser& parser, const Arguments& arguments) {
  job::ExportOptions options;
  parser.one({"--model-dir", "DIR", "The --output of train, or any saved model", true},
             set_text(options.model_dir));
  std::optional<job::ExportFormat> format;
  parser.one({"--format", "FORMAT",
              "paddle, to serve it there; npy, for its tables and parameters; flotilla, for a "
              "model alone; or parquet, for each category's vector"},
             [&format](const std::string& text) {
               set_enum(format.emplace(), {"paddle", "npy", "flotilla", "parquet"})(text);
             });
  parser.one(
      {"--dtype", "TYPE", "float16 or int8, for smaller tables; it implies --format flotilla"},
      [&options](const std::string& text) {
        options.dtype = position_among({"float16", "int8"}, text) == 0 ? job::TableType::kFloat16
                                                                       : job::TableType::kInt8;
      });
  parser.one({"--output", "PATH",
              "What the files' paths start with; the model's folder; or the Parquet file", true},
             set_text(options.output));
  add_paths(parser,
            {"--data", "PATH...",
             "For parquet, rows with the categories; with --dtype, labelled rows to measure on"},
            options.data.paths);
  add_reading_options(parser, options.data.pipe_command, options.max_bad_rows, options.layout);
  parser.flag("--overwrite", "Replace files that are there already", options.overwrite);
  add_log_level(parser);
  if (!parser.parse(arguments)) return kExitDone;
  if (!format && options.dtype == job::TableType::kUnchanged)
    fail_usage("--format is required, unless --dtype is given; see flotilla export --help");
  options.format = format.value_or(job::ExportFormat::kFlotilla);
  for (const std::string& path : job::export_model(options)) print_result(printable(path) + "\n");
  return kExitDone;
}

int run_status(OptionParser& parser, const Arguments& arguments) {
  job::StatusOptions options;
  bool as_json = false;
  parser.list({"--servers", "HOST:PORT,...", "Those to ask (default PADDLE_PSERVERS_IP_PORT_LIST)"},
              options.servers);
  parser.one({"--timeout", "SECONDS", "How long to wait for them (default 5)"},
             set_number(options.timeout_seconds, 0.1, 1e6));
  parser.flag("--json", "Print each server's whole answer, as JSON", as_json);
  add_log_level(parser);
  if (!parser.parse(arguments)) return kExitDone;
  const job::StatusReport report = job::status(options);
  int code = kExitDone;
  for (const Error& error : report.errors) {
    print_error(error);
    code = std::max(code, error.code() == ErrorCode::kConfiguration ? kExitUsage : kExitFailed);
  }
  print_result(as_json ? report.json : report.tables);
  return code;
}

int run_generate(OptionParser& parser, const Arguments& arguments) {
  job::GenerateOptions options;
  parser.one({"--rows", "N", "How many rows", true},
             set_number<int64_t>(options.rows, 0, 1'000'000'000));
  parser.one({"--output", "FILE", "The file to write; as gzip if it ends in .gz", true},
             set_text(options.output));
  parser.flag("--overwrite", "Replace that file if it is there already", options.overwrite);
  parser.one({"--seed", "N", "Picks the rows; the hidden model is always the same (default 0)"},
             set_number<uint64_t>(options.seed, 0, UINT64_MAX));
  add_log_level(parser);
  if (parser.parse(arguments)) print_result(job::to_json(job::generate(options)));
  return kExitDone;
}

}  // namespace flotilla::cli

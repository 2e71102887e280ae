#include "flotilla/deploy/cli/common_options.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>

#include "flotilla/fleet/train.h"
#include "flotilla/runtime/log_level.h"

namespace flotilla::cli {

void add_log_level(OptionParser& parser) {
  parser.one(
      {"--log-level", "LEVEL", "trace (each op), debug, info (default), warning, error or off"},
      [](const std::string& text) {
        const std::string level =
            absl::AsciiStrToLower(text);  // Fleet spells its levels in capitals.
        set_log_level(level);
        setenv("FLOTILLA_LOG_LEVEL", level.c_str(),
               1);  // The processes that are launched inherit it.
      });
}

void add_recovery_options(OptionParser& parser, RecoveryOptions& options) {
  parser.one({"--max-restarts,--max-restart", "N",
              "How often to restart after a crash with no checkpoint between (default 3)"},
             set_number(options.max_restarts, 0, 1'000'000));
  parser.one({"--grace", "SECONDS", "How long SIGTERM waits for a last checkpoint (default 60)"},
             set_number(options.grace_seconds, 0.0, 1e6));
}

void add_timeout(OptionParser& parser, double& seconds) {
  parser.one({"--timeout", "SECONDS", "How long a peer may be absent or silent (default 120)"},
             set_number(seconds, 1.0, 1e9));
}

void add_paths(OptionParser& parser, const OptionSpec& spec, std::vector<std::string>& target) {
  parser.many(spec, [&target](const std::vector<std::string>& paths) { target = paths; });
}

void add_format_option(OptionParser& parser, SchemaOptions& schema) {
  const std::vector<std::string> formats = job::train_choices().formats;
  parser.one({"--format", "FORMAT", listed(formats) + " (default: what the files' names say)"},
             set_choice(schema.format, formats));
  parser.one({"--slots", "FILE", "For multislot: Paddle's data-feed prototxt"},
             set_text(schema.slots_file));
}

void add_column_options(OptionParser& parser, SchemaOptions& schema) {
  parser.section("Columns (a COL is a name or a glob; others go by their type, or are categories)");
  parser.many({"--label", "COL,...", "What to predict (default: the column called label or click)"},
              [&schema](const std::vector<std::string>& names) {
                schema.label = absl::StrJoin(names, ",");
              });
  parser.one({"--weight", "COL", "How much each row counts"}, set_text(schema.weight));
  parser.list({"--dense", "COL,...", "Columns of numbers"}, schema.dense);
  parser.list({"--categorical", "COL,...", "Columns of categories, although they hold floats"},
              schema.categorical);
  parser.list({"--multi-valued", "COL,...", "Columns whose cells are lists of categories"},
              schema.multi_valued);
  parser.list({"--ignore", "COL,...", "Columns to leave out"}, schema.ignore);
}

void add_group(OptionParser& parser, std::string& column) {
  parser.one({"--group", "COL", "Give the AUC within this column's values too, such as users"},
             set_text(column));
}

void add_allow_drift(OptionParser& parser, std::vector<std::string>& columns) {
  parser.list({"--allow-drift", "COL,...", "Score these even if they are unlike training's"},
              columns);
}

void add_reading_options(OptionParser& parser, std::string& pipe_command, int64_t& max_bad_rows,
                         FileLayout& layout) {
  parser.one({"--max-bad-rows", "N", "How many bad rows to skip before giving up (default 0)"},
             set_number<int64_t>(max_bad_rows, 0, INT64_MAX));
  add_layout_options(parser, pipe_command, layout);
}

void add_layout_options(OptionParser& parser, std::string& pipe_command, FileLayout& layout) {
  parser.one({"--pipe-command", "CMD",
              "Read what bash prints for CMD, given each file as input and its path as $1"},
             set_text(pipe_command));
  parser.list({"--columns", "NAME,...", "The columns' names, for files with no header"},
              layout.columns);
  parser.flag("--no-header", "The files have no header; training names the columns c0, c1, ...",
              layout.no_header);
  parser.one({"--delimiter", "TEXT", "Such as :: or \\x01, or tab or spaces (default: what fits)"},
             [&layout](const std::string& text) {
               std::string unescaped;
               if (!absl::CUnescape(text, &unescaped)) unescaped = text;
               if (text == "tab") unescaped = "\t";
               layout.delimiter = text == "spaces" ? Delimiter::kSpaces : unescaped;
             });
}

void add_scoring_options(OptionParser& parser, job::ScoreOptions& options) {
  add_reading_options(parser, options.data.pipe_command, options.max_bad_rows, options.layout);
  add_allow_drift(parser, options.allow_drift);
}

void add_evaluation_options(OptionParser& parser, job::ScoreOptions& options) {
  parser.one({"--by", "COL", "Give the metrics for each of this column's values too"},
             set_text(options.by));
  add_group(parser, options.group);
  parser.one(
      {"--weight", "COL", "How much each row counts (default: training's column, if it is there)"},
      set_text(options.weight));
  parser.one({"--negative-rate", "R",
              "The share of their negatives that the rows have (default: 1 or training's)"},
             set_number(options.negative_rate, 1e-9, 1.0));
}

void add_inspection_options(OptionParser& parser, DataFiles& data, SchemaOptions& schema) {
  parser.section("Data, as for train");
  add_format_option(parser, schema);
  add_layout_options(parser, data.pipe_command, schema.layout);
  add_column_options(parser, schema);
}

std::string inspect_data_or_path(const DataFiles& data, const SchemaOptions& schema) {
  const bool is_data = data.paths.size() != 1 || data.listing || !data.pipe_command.empty() ||
                       schema != SchemaOptions();
  return is_data ? job::inspect_data(data, schema) : job::inspect(data.paths.front());
}

}  // namespace flotilla::cli

// Options that several commands have.
#pragma once

#include "flotilla/deploy/cli/option_parser.h"
#include "flotilla/deploy/launcher/launch_options.h"
#include "flotilla/fleet/tools.h"
#include "flotilla/trainer/data/data_schema.h"

namespace flotilla::cli {

void add_log_level(OptionParser& parser);
void add_recovery_options(OptionParser& parser, RecoveryOptions& options);
void add_timeout(OptionParser& parser, double& seconds);
void add_paths(OptionParser& parser, const OptionSpec& spec, std::vector<std::string>& target);
// Adds the options that say what the columns of new data mean.
void add_format_option(OptionParser& parser, SchemaOptions& schema);
void add_column_options(OptionParser& parser, SchemaOptions& schema);

void add_group(OptionParser& parser, std::string& column);
void add_allow_drift(OptionParser& parser, std::vector<std::string>& columns);

void add_layout_options(OptionParser& parser, std::string& pipe_command, FileLayout& layout);
void add_reading_options(OptionParser& parser, std::string& pipe_command, int64_t& max_bad_rows,
                         FileLayout& layout);

// Adds the options that `predict` and `evaluate` share, and then those that `evaluate` has besides.
void add_scoring_options(OptionParser& parser, job::ScoreOptions& options);
void add_evaluation_options(OptionParser& parser, job::ScoreOptions& options);

// Adds the options of `inspect`, and then does what they ask. One path with no options may be
// stored values, and anything else is data.
void add_inspection_options(OptionParser& parser, DataFiles& data, SchemaOptions& schema);
std::string inspect_data_or_path(const DataFiles& data, const SchemaOptions& schema);

}  // namespace flotilla::cli

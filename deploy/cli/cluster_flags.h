// The options that say where a job's processes run, with the spellings of Fleet's launchers.
#pragma once

#include "flotilla/deploy/cli/option_parser.h"
#include "flotilla/deploy/launcher/launch_options.h"

namespace flotilla::cli {

void add_cluster_flags(OptionParser& parser, ClusterOptions& options, const char* default_log_dir);

// Call it after `parse`. Fleet's variables, and then mpirun's or srun's, stand in for what was not
// given. Throws if the options do not go together.
void complete_cluster_flags(OptionParser& parser, ClusterOptions& options);

}  // namespace flotilla::cli

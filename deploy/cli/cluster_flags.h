// The options that say where a job's processes run, with the spellings of Fleet's launchers.
#pragma once

#include "flotilla/deploy/cli/option_parser.h"
#include "flotilla/deploy/launcher/launch_options.h"

namespace flotilla {

void add_cluster_flags(OptionParser& parser, ClusterOptions& options, const char* default_log_dir);

// After `parse`: Fleet's variables, and then mpirun's or srun's, stand in for what was not given.
// Throws if the options do not go together.
void complete_cluster_flags(OptionParser& parser, ClusterOptions& options);

// Throws if this is one of several tasks. Copies that each ran a whole job would waste the machines
// and fight over the output.
void refuse_to_be_one_of_several_tasks();

}  // namespace flotilla

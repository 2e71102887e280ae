// The options of `flotilla train`.
#pragma once

#include "flotilla/deploy/cli/option_parser.h"
#include "flotilla/deploy/launcher/launch_options.h"
#include "flotilla/fleet/train.h"

namespace flotilla::cli {

// The job's own options, and those that say which processes the command runs it in.
struct TrainFlags {
  job::TrainOptions job;
  ClusterOptions cluster;
  RecoveryOptions recovery;
  bool has_mpi_roles = false;
  bool print_programs = false;
};

// Returns nothing if it printed the help instead.
std::optional<TrainFlags> parse_train_flags(OptionParser& parser,
                                            const std::vector<std::string>& arguments);

}  // namespace flotilla::cli

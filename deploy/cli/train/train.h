#pragma once

#include "flotilla/deploy/cli/option_parser.h"
#include "flotilla/deploy/cli/train/train_options.h"

namespace flotilla {

// Gives nothing if it printed the help instead.
std::optional<TrainOptions> parse_train_options(OptionParser& parser,
                                                const std::vector<std::string>& arguments);

// Returns the exit code. A local cluster's processes get the same `arguments`.
int train(const TrainOptions& options, const std::vector<std::string>& arguments);

}  // namespace flotilla

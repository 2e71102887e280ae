// The subcommands. Each adds its options to the parser, parses the arguments that follow its name,
// and returns the exit code. Failures are thrown.
#pragma once

#include <string>
#include <vector>

#include "flotilla/deploy/cli/option_parser.h"

namespace flotilla::cli {

using Arguments = std::vector<std::string>;

int run_train(OptionParser& parser, const Arguments& arguments);
int run_launch(OptionParser& parser, const Arguments& arguments);
int run_serve(OptionParser& parser, const Arguments& arguments);

int run_predict(OptionParser& parser, const Arguments& arguments);
int run_evaluate(OptionParser& parser, const Arguments& arguments);
int run_inspect(OptionParser& parser, const Arguments& arguments);
int run_export(OptionParser& parser, const Arguments& arguments);
int run_status(OptionParser& parser, const Arguments& arguments);
int run_generate(OptionParser& parser, const Arguments& arguments);

}  // namespace flotilla::cli

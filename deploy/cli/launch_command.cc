// `flotilla launch` runs the user's own program as a job's processes.
#include "flotilla/deploy/cli/cluster_flags.h"
#include "flotilla/deploy/cli/commands.h"
#include "flotilla/deploy/cli/common_options.h"
#include "flotilla/deploy/launcher/exit_code.h"
#include "flotilla/deploy/launcher/launcher.h"

namespace flotilla::cli {
namespace {

// As with Fleet's launcher, the program needs no -- before it.
Arguments::const_iterator end_of_launch_options(const Arguments& arguments) {
  auto word = arguments.begin();
  while (word != arguments.end() && word->starts_with('-') && *word != "--") {
    const bool needs_no_next_word = *word == "--rejoin" || *word == "--help" || *word == "-h" ||
                                    word->find('=') != std::string::npos;
    if (++word != arguments.end() && !needs_no_next_word && *word != "--") ++word;
  }
  return word;
}

}  // namespace

int run_launch(OptionParser& parser, const Arguments& arguments) {
  LaunchOptions options;
  add_cluster_flags(parser, options.cluster, "log");
  add_recovery_options(parser, options.recovery);
  add_timeout(parser, options.timeout_seconds);
  bool is_implied = false;
  parser.flag("--rejoin",
              "Replace a crashed trainer alone if the program allows that, as by default",
              is_implied);
  add_log_level(parser);
  const auto end = end_of_launch_options(arguments);
  if (!parser.parse({arguments.begin(), end})) return kExitDone;
  options.command.assign(end != arguments.end() && *end == "--" ? end + 1 : end, arguments.end());
  if (options.command.empty()) fail_usage("launch has no program to run; give it last, after --");
  complete_cluster_flags(parser, options.cluster);
  if (options.cluster.log_dir.empty()) options.cluster.log_dir = "log";
  if (!options.cluster.is_spread() && !has_role_from_environment())
    refuse_to_be_one_of_several_tasks();
  return launch(options);
}

}  // namespace flotilla::cli

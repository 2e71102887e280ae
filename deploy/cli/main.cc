// The `flotilla` command chooses a subcommand, and turns its errors into exit codes.
#include <array>

#include "flotilla/deploy/cli/allocator.h"
#include "flotilla/deploy/cli/commands.h"
#include "flotilla/deploy/launcher/exit_code.h"
#include "flotilla/deploy/launcher/process_setup.h"

namespace flotilla::cli {
namespace {

struct Command {
  const char* name;
  const char* summary;
  const char* example;
  int (*run)(OptionParser&, const Arguments&);
};

constexpr std::array<Command, 9> kCommands = {{
    {"train", "Train a model, in one process or on servers and trainers",
     "flotilla train --data train.csv --eval-data test.csv \\\n"
     "    --label clicked --dense age,price --model deepfm \\\n"
     "    --server-num 2 --worker-num 2 --output out",
     run_train},
    {"predict", "Print each row's prediction, in order",
     "flotilla predict --model-dir out --data new.tsv > scores.txt", run_predict},
    {"serve", "Answer requests for scores over HTTP and gRPC, with the newest model",
     "flotilla serve --model-dir out --name clicks --port 8000 --grpc-port 8001", run_serve},
    {"evaluate", "Print a model's metrics on labelled data, as JSON",
     "flotilla evaluate --model-dir out --data test.tsv", run_evaluate},
    {"inspect", "Print how data would be read, or a model's columns, tables and program",
     "flotilla inspect train.parquet", run_inspect},
    {"export", "Write a model for Paddle or NumPy, a smaller one, or its vectors as Parquet",
     "flotilla export --model-dir out --format paddle --output serving/clicks", run_export},
    {"launch", "Run your own program, given after --, as a job's servers and trainers",
     "flotilla launch --server-num 2 --worker-num 2 -- ./my_program --my-option", run_launch},
    {"status", "Ask a running job's servers who is at which step",
     "flotilla status --servers node1:6170,node2:6170", run_status},
    {"generate", "Write synthetic clicks in the criteo format, and print the best possible AUC",
     "flotilla generate --rows 100000 --output clicks.tsv", run_generate},
}};

std::string overview() {
  std::string text = "Usage: flotilla COMMAND [OPTIONS]\n\nCommands:\n";
  for (const Command& command : kCommands) {
    text += fmt::format("  {:<10}{}\n", command.name, command.summary);
  }
  return text + "\nflotilla COMMAND --help gives a command's options and an example.\n";
}

int run(const Arguments& arguments) {
  if (arguments.empty()) {
    print_notice(overview());
    return kExitUsage;
  }
  const std::string& name = arguments.front();
  if (name == "--help" || name == "-h" || name == "help" || name == "--version") {
    print_result(name == "--version" ? "flotilla " FLOTILLA_VERSION "\n" : overview());
    return kExitDone;
  }
  for (const Command& command : kCommands) {
    if (name != command.name) continue;
    OptionParser parser(command.name, command.summary, command.example);
    return command.run(parser, {arguments.begin() + 1, arguments.end()});
  }
  fail_usage("there is no command {}; see flotilla --help", quote(name));
}

int run_and_report(const Arguments& arguments) try {
  return run(arguments);
} catch (const std::exception& error) {
  print_error(error);
  const auto* own = dynamic_cast<const Error*>(&error);
  return own != nullptr ? exit_code_for(*own) : kExitFailed;
}

}  // namespace
}  // namespace flotilla::cli

int main(int argc, char** argv) {
  flotilla::guard_standard_streams();
  flotilla::keep_freed_memory();
  return flotilla::exit_code_for_scheduler(flotilla::cli::run_and_report({argv + 1, argv + argc}));
}

// The `flotilla` command: its subcommands and their options.
#include <algorithm>
#include <array>

#include "flotilla/deploy/cli/allocator.h"
#include "flotilla/deploy/cli/cluster_flags.h"
#include "flotilla/deploy/cli/commands/commands.h"
#include "flotilla/deploy/cli/common_options.h"
#include "flotilla/deploy/cli/train/train.h"
#include "flotilla/deploy/launcher/exit_code.h"
#include "flotilla/deploy/launcher/launcher.h"
#include "flotilla/pserver/net/address/endpoint.h"
#include "flotilla/runtime/base/environment.h"

namespace flotilla {
namespace {

using Arguments = std::vector<std::string>;

int run_train(OptionParser& parser, const Arguments& arguments) {
  const std::optional<TrainOptions> options = parse_train_options(parser, arguments);
  return options ? train(*options, arguments) : kExitDone;
}

void add_scoring_options(OptionParser& parser, ScoreOptions& options) {
  parser.one({"--model-dir", "DIR",
              "The --output of train, the model/ in it, or a model of Paddle's", true},
             set_text(options.model_dir));
  add_paths(parser, {"--data", "PATH...", "Files, globs, folders, or - for standard input", true},
            options.data.paths);
  add_reading_options(parser, options.data.pipe_command, options.max_bad_rows, options.layout);
  add_log_level(parser);
}

int run_predict(OptionParser& parser, const Arguments& arguments) {
  ScoreOptions options;
  add_scoring_options(parser, options);
  parser.list({"--keep", "COL,...", "Columns to print before each prediction"}, options.keep);
  if (parser.parse(arguments)) predict(options);
  return kExitDone;
}

int run_evaluate(OptionParser& parser, const Arguments& arguments) {
  ScoreOptions options;
  add_scoring_options(parser, options);
  if (parser.parse(arguments)) evaluate(options);
  return kExitDone;
}

int run_inspect(OptionParser& parser, const Arguments& arguments) {
  std::string path;
  parser.operand("PATH", "An output folder, a model, a checkpoint, or saved persistables", path);
  add_log_level(parser);
  if (parser.parse(arguments)) inspect(path);
  return kExitDone;
}

int run_export(OptionParser& parser, const Arguments& arguments) {
  ExportOptions options;
  parser.one({"--model-dir", "DIR", "The --output of train, or any saved model", true},
             set_text(options.model_dir));
  parser.one({"--format", "FORMAT",
              "paddle, to serve it there; or npy, for its tables and parameters", true},
             set_choice(options.format, {"paddle", "npy"}));
  parser.one({"--output", "PREFIX", "What the files' paths start with", true},
             set_text(options.output));
  add_log_level(parser);
  if (parser.parse(arguments)) export_model(options);
  return kExitDone;
}

// As with Fleet's launcher, the program needs no -- before it.
Arguments::const_iterator end_of_launch_options(const Arguments& arguments) {
  auto word = arguments.begin();
  while (word != arguments.end() && word->starts_with('-') && *word != "--") {
    const bool is_whole = *word == "--rejoin" || *word == "--help" || *word == "-h" ||
                          word->find('=') != std::string::npos;
    if (++word != arguments.end() && !is_whole && *word != "--") ++word;
  }
  return word;
}

int run_launch(OptionParser& parser, const Arguments& arguments) {
  LaunchOptions options;
  add_cluster_flags(parser, options.cluster, "log");
  add_recovery_options(parser, options.recovery);
  add_timeout(parser, options.timeout_seconds);
  parser.flag("--rejoin", "Restart a crashed trainer alone; the program must allow that",
              options.rejoin);
  add_log_level(parser);
  const auto end = end_of_launch_options(arguments);
  if (!parser.parse({arguments.begin(), end})) return kExitDone;
  options.command.assign(end != arguments.end() && *end == "--" ? end + 1 : end, arguments.end());
  if (options.command.empty())
    fail(ErrorCode::kConfiguration, "launch has no program to run; give it last, after --");
  complete_cluster_flags(parser, options.cluster);
  if (options.cluster.log_dir.empty()) options.cluster.log_dir = "log";
  if (!options.cluster.is_spread() && !environment("TRAINING_ROLE"))
    refuse_to_be_one_of_several_tasks();
  return launch(options);
}

int run_status(OptionParser& parser, const Arguments& arguments) {
  StatusOptions options{split_endpoints(environment("PADDLE_PSERVERS_IP_PORT_LIST").value_or(""))};
  parser.list({"--servers", "HOST:PORT,...", "Those to ask (default PADDLE_PSERVERS_IP_PORT_LIST)"},
              options.servers);
  parser.one({"--timeout", "SECONDS", "How long to wait for them (default 5)"},
             set_number(options.timeout_seconds, 0.1, 1e6));
  parser.flag("--json", "Print each server's whole answer, as JSON", options.as_json);
  add_log_level(parser);
  return parser.parse(arguments) ? print_status(options) : kExitDone;
}

int run_generate(OptionParser& parser, const Arguments& arguments) {
  GenerateOptions options;
  parser.one({"--rows", "N", "How many rows", true},
             set_number<int64_t>(options.rows, 0, 1'000'000'000));
  parser.one({"--output", "FILE", "The file to write", true}, set_text(options.output));
  parser.one({"--seed", "N", "Picks the rows; the hidden model is always the same (default 0)"},
             set_number<uint64_t>(options.seed, 0, UINT64_MAX));
  add_log_level(parser);
  if (parser.parse(arguments)) generate(options);
  return kExitDone;
}

struct Command {
  const char* name;
  const char* summary;
  const char* example;
  int (*run)(OptionParser&, const Arguments&);
};

constexpr std::array<Command, 8> kCommands = {{
    {"train", "Train a model, in one process or on servers and trainers",
     "flotilla train --data train.csv --eval-data test.csv --format csv \\\n"
     "    --label clicked --dense age,price --model deepfm \\\n"
     "    --server-num 2 --worker-num 2 --output out",
     run_train},
    {"predict", "Print each row's prediction, in order",
     "flotilla predict --model-dir out --data new.tsv > scores.txt", run_predict},
    {"evaluate", "Print a model's metrics on labelled data, as JSON",
     "flotilla evaluate --model-dir out --data test.tsv", run_evaluate},
    {"inspect", "Print a model's columns, tables, sizes and program", "flotilla inspect out",
     run_inspect},
    {"export", "Write a model for Paddle or for NumPy, and print the files' paths",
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
    fmt::print(stderr, "{}", overview());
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
  fail(ErrorCode::kConfiguration, "there is no command {}; see flotilla --help", quote(name));
}

}  // namespace
}  // namespace flotilla

int main(int argc, char** argv) {
  flotilla::keep_freed_memory();
  try {
    return flotilla::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "flotilla: %s\n", error.what());
    const auto* own = dynamic_cast<const flotilla::Error*>(&error);
    return own != nullptr ? flotilla::exit_code_for(*own) : flotilla::kExitFailed;
  }
}

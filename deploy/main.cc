// The `flotilla` command: its subcommands and their options.
#include <algorithm>
#include <array>

#include "flotilla/deploy/allocator.h"
#include "flotilla/deploy/commands/commands.h"
#include "flotilla/deploy/common_options.h"
#include "flotilla/deploy/exit_code.h"
#include "flotilla/deploy/launcher/launcher.h"
#include "flotilla/deploy/train/train.h"

namespace flotilla {
namespace {

using Arguments = std::vector<std::string>;

int run_train(OptionParser& parser, const Arguments& arguments) {
  const std::optional<TrainOptions> options = parse_train_options(parser, arguments);
  return options ? train(*options, arguments) : kExitDone;
}

void add_scoring_options(OptionParser& parser, ScoreOptions& options) {
  parser.one({"--model-dir", "DIR", "The --output of train, or the model/ in it", true},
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

int run_launch(OptionParser& parser, const Arguments& arguments) {
  LaunchOptions options;
  add_cluster_size(parser, options.server_num, options.worker_num);
  parser.one({"--log-dir", "DIR", "For serverlog.<i> and workerlog.<i> (default log)"},
             set_text(options.log_dir));
  add_recovery_options(parser, options.recovery);
  parser.flag("--rejoin", "Restart a crashed trainer alone; the program must allow that",
              options.rejoin);
  add_log_level(parser);
  const auto separator = std::ranges::find(arguments, "--");
  const bool wants_help = std::count(arguments.begin(), separator, "--help") +
                              std::count(arguments.begin(), separator, "-h") !=
                          0;
  if (!wants_help && arguments.end() - separator < 2) {
    fail(ErrorCode::kConfiguration, "launch needs -- and then the program to run");
  }
  if (!parser.parse({arguments.begin(), separator})) return kExitDone;
  options.command.assign(separator + 1, arguments.end());
  return launch(options);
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

constexpr std::array<Command, 6> kCommands = {{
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
    {"launch", "Run your own program, given after --, as a job's servers and trainers",
     "flotilla launch --server-num 2 --worker-num 2 -- ./my_program --my-option", run_launch},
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

// The `flotilla` command: its subcommands and their options.
#include <malloc.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "flotilla/deploy/commands/commands.h"
#include "flotilla/deploy/commands/train_job.h"
#include "flotilla/deploy/exit_code.h"
#include "flotilla/deploy/launcher/launcher.h"
#include "flotilla/deploy/option_parser.h"
#include "flotilla/deploy/results.h"
#include "flotilla/pserver/policy/policies.h"
#include "flotilla/runtime/log_level.h"
#include "flotilla/runtime/shape.h"

namespace flotilla {
namespace {

using Arguments = std::vector<std::string>;

constexpr int kMostLocalProcesses = 256;  // Of each role.
constexpr int64_t kWidestLayer = 65'536;

void add_log_level(OptionParser& parser) {
  parser.one(
      {"--log-level", "LEVEL", "trace (each op), debug, info (default), warning, error or off"},
      [](const std::string& level) {
        set_log_level(level);
        setenv("FLOTILLA_LOG_LEVEL", level.c_str(), 1);  // For the processes that we start.
      });
}

void add_paths(OptionParser& parser, const OptionSpec& spec, Arguments& target) {
  parser.many(spec, [&target](const Arguments& paths) { target = paths; });
}

template <typename Count>
void add_cluster_size(OptionParser& parser, Count& servers, Count& workers) {
  parser.one({"--server-num", "S", "Server processes to start on this machine"},
             set_number(servers, 1, kMostLocalProcesses));
  parser.one({"--worker-num,--trainer-num", "N", "Trainer processes to start on this machine"},
             set_number(workers, 1, kMostLocalProcesses));
}

std::vector<int64_t> layer_sizes(const Arguments& values) {
  std::vector<int64_t> sizes;
  std::istringstream list(join(values, ","));
  for (std::string size; std::getline(list, size, ',');) {
    if (!size.empty()) sizes.push_back(number_within<int64_t>(size, 1, kWidestLayer));
  }
  if (sizes.empty()) fail(ErrorCode::kConfiguration, "it needs at least one size");
  return sizes;
}

int run_train(OptionParser& parser, const Arguments& arguments) {
  TrainOptions options;
  std::string dtype = "float32";
  std::string mode = "sync";
  const bool trains = std::ranges::count(arguments, "--print-programs") +
                          std::ranges::count(arguments, "--print_programs") ==
                      0;
  parser.allow_config_file();
  add_log_level(parser);
  parser.section("Data");
  add_paths(parser, {"--data", "PATH...", "Files, globs or folders to train on", trains},
            options.data);
  parser.one({"--format", "FORMAT", join(format_names(), " or "), true},
             set_choice(options.format, format_names()));
  add_paths(parser, {"--eval-data", "PATH...", "Held-out data, scored after training"},
            options.eval_data);
  parser.flag("--data-sharded", "Each trainer has files of its own", options.data_sharded);
  parser.section("Model");
  parser.one({"--model", "MODEL", join(model_names(), " or "), true},
             set_choice(options.model.name, model_names()));
  parser.one({"--embedding-dim", "D", "The width of dnn's embeddings (default 16)"},
             set_number<int64_t>(options.model.embedding_dim, 1, 4096));
  parser.many({"--hidden", "N,...", "The sizes of dnn's hidden layers (default 128,64)"},
              [&](const Arguments& values) { options.model.hidden = layer_sizes(values); });
  parser.one({"--dtype", "TYPE", "float32 (default) or float64"},
             set_choice(dtype, {"float32", "float64"}));
  parser.section("Training");
  parser.one({"--optimizer", "NAME", "adagrad (default), sgd, momentum, adam or ftrl"},
             set_choice(options.optimizer, optimizer_names()));
  parser.one({"--learning-rate", "X",
              "Default 0.05 for adagrad and ftrl, 0.01 for sgd and momentum, 0.001 for adam"},
             set_number(options.learning_rate, 0.0, 1e6));
  parser.one({"--warmup-steps", "K",
              "Updates over which the rate rises from near 0 (default 30, or 0 for lr)"},
             set_number<int64_t>(options.warmup_steps, 0, 1'000'000'000));
  parser.one(
      {"--l2", "X", "Adds X times each weight that a step touches to its gradient (default 0)"},
      set_number(options.l2, 0.0, 1e6));
  parser.one({"--batch-size", "B", "Rows in a step, for each trainer (default 256)"},
             set_number<int64_t>(options.batch_size, 1, 100'000'000));
  parser.one({"--epochs", "E", "Passes over the data (default 1)"},
             set_number<int64_t>(options.epochs, 1, 1'000'000'000));
  parser.one({"--seed", "N", "For initial values and the order of rows (default 0)"},
             set_number<uint64_t>(options.seed, 0, UINT64_MAX));
  parser.flag("--no-shuffle", "Keep the rows in the files' order", options.no_shuffle);
  parser.section("Cluster (one process, unless asked or given a role by TRAINING_ROLE)");
  add_cluster_size(parser, options.server_num, options.worker_num);
  parser.one({"--threads", "T", "Threads that share each trainer's batch (default CPU_NUM, or 1)"},
             set_number(options.threads, 1, 1024));
  parser.one({"--mode", "MODE", "sync (default), async, half-async, ssp or geo"},
             set_choice(mode, mode_names()));
  parser.one({"--staleness", "K", "For ssp: how many steps a trainer may be ahead (default 2)"},
             set_number<int64_t>(options.strategy.staleness, 0, 1'000'000'000));
  parser.one({"--geo-steps", "K", "For geo: local steps between exchanges (default 10)"},
             set_number<int64_t>(options.strategy.geo_steps, 1, 1'000'000'000));
  parser.one({"--merge-steps", "K", "For async: steps whose gradients are sent as one (default 1)"},
             set_number<int64_t>(options.strategy.merge_steps, 1, 100'000));
  parser.one({"--timeout", "SECONDS", "How long a peer may be absent or silent (default 120)"},
             set_number(options.strategy.timeout_seconds, 1.0, 1e9));
  parser.section("Output");
  parser.one({"--output", "DIR", "For model/, summary.json and log/", trains},
             set_text(options.output));
  parser.flag("--overwrite", "Replace the job that DIR holds", options.overwrite);
  parser.flag("--print-programs",
              "Print the trainer's and each server's programs, and do not train",
              options.print_programs);
  parser.section("");
  parser.flag("--output-is-claimed", "", options.output_is_claimed);
  if (!parser.parse(arguments)) return kExitDone;
  options.model.dtype = parse_dtype(dtype);
  options.strategy.mode = parse_mode(mode);
  return train(options, arguments);
}

template <void (*Score)(const ScoreOptions&)>
int run_scoring(OptionParser& parser, const Arguments& arguments) {
  ScoreOptions options;
  parser.one({"--model-dir", "DIR", "The --output of train, or the model/ in it", true},
             set_text(options.model_dir));
  add_paths(parser, {"--data", "PATH...", "Files, globs, folders, or - for standard input", true},
            options.data);
  add_log_level(parser);
  if (parser.parse(arguments)) Score(options);
  return kExitDone;
}

int run_launch(OptionParser& parser, const Arguments& arguments) {
  LaunchOptions options;
  add_cluster_size(parser, options.server_num, options.worker_num);
  parser.one({"--log-dir", "DIR", "For serverlog.<i> and workerlog.<i> (default log)"},
             set_text(options.log_dir));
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

constexpr std::array<Command, 5> kCommands = {{
    {"train", "Train a model, in one process or on servers and trainers",
     "flotilla train --data clicks.tsv --format criteo --model dnn \\\n"
     "    --server-num 2 --worker-num 2 --output out",
     run_train},
    {"predict", "Print each row's probability, in order",
     "flotilla predict --model-dir out --data new.tsv > scores.txt", run_scoring<predict>},
    {"evaluate", "Print a model's AUC and log loss on labelled data, as JSON",
     "flotilla evaluate --model-dir out --data test.tsv", run_scoring<evaluate>},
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
  // gRPC frees its buffers after each message. Handing them back to the system every time would
  // cost more than the copying does.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  try {
    return flotilla::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "flotilla: %s\n", error.what());
    const auto* own = dynamic_cast<const flotilla::Error*>(&error);
    return own != nullptr ? flotilla::exit_code_for(*own) : flotilla::kExitFailed;
  }
}

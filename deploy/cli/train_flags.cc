#include "flotilla/deploy/cli/train_flags.h"

#include "flotilla/deploy/cli/cluster_flags.h"
#include "flotilla/deploy/cli/common_options.h"

namespace flotilla::cli {
namespace {

constexpr int64_t kWidestLayer = 65'536;
constexpr int64_t kBillion = 1'000'000'000;

void add_data_options(OptionParser& parser, job::TrainOptions& options) {
  SchemaOptions& schema = options.schema;
  parser.section("Data");
  add_paths(parser,
            {"--data", "PATH...", "Files, globs or folders to train on, plain or compressed"},
            options.data.paths);
  add_format_option(parser, schema);
  add_paths(parser,
            {"--eval-data", "PATH...", "Test data, scored after each epoch and never trained on"},
            options.eval_data.paths);
  parser.flag("--data-sharded", "Each trainer has files of its own", options.data_sharded);
  add_reading_options(parser, options.data.pipe_command, options.max_bad_rows, schema.layout);
  add_allow_drift(parser, options.allow_drift);
  parser.one({"--negative-rate", "R", "The share of the negative rows that --data has (default 1)"},
             set_number(options.negative_rate, 1e-9, 1.0));
  add_column_options(parser, schema);
  parser.list({"--cross", "A:B,...", "Add an id for each pair of these columns' values"},
              schema.crosses);
  parser.one(
      {"--buckets", "WHEN", "Feed numbers as ids of their ranges too: auto (default), on or off"},
      [&options](const std::string& text) {
        const size_t choice = position_among({"auto", "on", "off"}, text);
        options.buckets = choice == 0 ? std::nullopt : std::optional(choice == 1);
      });
  add_group(parser, options.group);
  parser.list({"--positive", "VALUE,...", "The positive labels; all others are then negative"},
              schema.positive);
  parser.list({"--classes", "VALUE,...", "For softmax (default: all that occur)"}, schema.classes);
}

void add_model_options(OptionParser& parser, job::TrainOptions& options,
                       std::vector<std::string>& hidden) {
  ModelOptions& model = options.model;
  const job::TrainChoices choices = job::train_choices();
  parser.section("Model");
  parser.one({"--model", "MODEL", listed(choices.models)}, set_choice(model.name, choices.models));
  parser.one({"--loss", "LOSS", "logistic (default), squared or softmax"},
             set_enum(options.schema.loss, choices.losses));
  parser.one(
      {"--embedding-dim", "D", "The width of the embeddings (default 16, unless 64 does better)"},
      set_number<int64_t>(model.embedding_dim, 1, 4096));
  parser.list({"--hidden", "N,...", "The sizes of the hidden layers (default 128,64)"}, hidden);
  parser.one({"--dtype", "TYPE", "float32 (default) or float64"},
             [&options](const std::string& text) {
               options.schema.dtype =
                   position_among({"float32", "float64"}, text) == 0 ? kFloat32 : kFloat64;
             });
  parser.section("Tables");
  parser.one({"--min-count", "N",
              "Sightings before an id gets a row (default 1 for weights; chosen for embeddings)"},
             set_number<int64_t>(model.min_count, 0, kBillion));
  parser.one({"--admit-probability", "P",
              "The chance that each further sighting gives it one (default 1)"},
             set_number(model.admit_probability, 1e-9, 1.0));
  parser.one({"--max-rows", "N",
              "For each table; the rows trained longest ago make way (default 0: no cap)"},
             set_number<int64_t>(model.max_rows, 0, INT64_MAX));
  parser.one(
      {"--shrink-after", "RUNS", "Drop the rows that were trained in none of the last RUNS runs"},
      set_number<int64_t>(options.shrink_after, 1, kBillion));
}

void add_training_options(OptionParser& parser, job::TrainOptions& options) {
  parser.section("Training (what is left out is chosen to suit the data)");
  parser.one({"--optimizer", "NAME", "adagrad (default), sgd, momentum, adam or ftrl"},
             set_choice(options.optimizer, job::train_choices().optimizers));
  parser.one(
      {"--learning-rate", "X", "One fixed rate for all parameters, such as 0.05 for adagrad"},
      set_number(options.learning_rate, 0.0, 1e6));
  parser.one({"--warmup-steps", "K", "Updates over which the rate rises from near 0"},
             set_number<int64_t>(options.warmup_steps, 0, kBillion));
  parser.one({"--initial-accumulator", "X", "Where adagrad's sums of squares start"},
             set_number(options.initial_accumulator, 0.0, 1e6));
  parser.one(
      {"--l2", "X", "Adds X times each weight that a step touches to its gradient (default 0)"},
      set_number(options.l2, 0.0, 1e6));
  parser.one({"--batch-size", "B",
              "Rows in a step, for each trainer (default 256, or fewer on small data)"},
             set_number<int64_t>(options.batch_size, 1, 100'000'000));
  parser.one({"--epochs", "E", "The most passes; 1 is one pass over every row"},
             set_number<int64_t>(options.epochs, 1, kBillion));
  parser.one(
      {"--holdout", "SHARE", "Of the rows, to decide when to stop; with 0, every pass is made"},
      set_number(options.holdout, 0.0, 0.5));
  parser.one({"--seed", "N", "For initial values and the order of rows (default 0)"},
             set_number<uint64_t>(options.seed, 0, UINT64_MAX));
  parser.one({"--precision", "TYPE", "Of matrix products in training: f32 (default), bf16 or tf32"},
             set_enum(options.precision, {"f32", "bf16", "tf32"}));
  parser.flag("--no-shuffle", "Keep the rows in the files' order", options.no_shuffle);
  parser.one({"--shuffle-buffer", "ROWS",
              "Rows that each trainer mixes at a time (default: a few MiB of them)"},
             set_number<int64_t>(options.shuffle_buffer, 1, kBillion));
  parser.flag("--keep-best", "Keep the model of the epoch that does best on --eval-data",
              options.keep_best);
  parser.one({"--init-from", "DIR",
              "Go on from an earlier --output, with its schema and model options; or from Paddle's "
              "parameters"},
             set_text(options.init_from));
}

void add_cluster_options(OptionParser& parser, TrainFlags& flags) {
  job::TrainOptions& options = flags.job;
  DistributedStrategy& strategy = options.strategy;
  parser.section("Cluster (one process, unless asked or given a role by TRAINING_ROLE)");
  add_cluster_flags(parser, flags.cluster, "log/ in --output");
  parser.one(
      {"--role-maker", "NAME", "paddle-cloud (default), or mpi: even ranks serve, odd ranks train"},
      set_enum(flags.has_mpi_roles, {"paddle-cloud", "mpi"}));
  parser.one({"--threads", "T", "Threads that share each trainer's batch (default CPU_NUM, or 1)"},
             set_number(options.threads, 1, 1024));
  parser.one({"--device", "DEVICE", "Where trainers compute: cpu (default) or cuda"},
             set_enum(options.uses_gpu, {"cpu", "cuda"}));
  parser.one({"--mode", "MODE", "sync (default), async, half-async, ssp or geo"},
             set_enum(strategy.mode, job::train_choices().modes));
  parser.one({"--staleness", "K", "For ssp: how many steps a trainer may be ahead (default 2)"},
             set_number<int64_t>(strategy.staleness, 0, kBillion));
  parser.one({"--geo-steps", "K", "For geo: local steps between exchanges (default 10)"},
             set_number<int64_t>(strategy.geo_steps, 1, kBillion));
  parser.one({"--merge-steps", "K", "For async: steps whose gradients are sent as one (default 1)"},
             set_number<int64_t>(strategy.merge_steps, 1, 100'000));
  parser.one(
      {"--wire-precision", "TYPE", "f32 (default), or bf16 for dense values between processes"},
      set_enum(strategy.wire_precision, {"f32", "bf16"}));
}

void add_failure_options(OptionParser& parser, TrainFlags& flags) {
  job::TrainOptions& options = flags.job;
  parser.section("Failure (the same command goes on from the last checkpoint)");
  parser.one(
      {"--checkpoint-interval", "SECONDS", "Between checkpoints (default 300; 0: not by time)"},
      set_number(options.checkpoint_interval, 0.0, 1e9));
  parser.one({"--checkpoint-every", "STEPS", "Save one after this many steps, too"},
             set_number<int64_t>(options.checkpoint_every, 0, kBillion));
  parser.one({"--keep-checkpoints", "N", "How many of the newest to keep (default 3)"},
             set_number(options.keep_checkpoints, 1, 1'000'000));
  parser.flag("--no-checkpoints", "Neither save nor load any", options.no_checkpoints);
  parser.one(
      {"--slices", "V", "Train as V trainers would, on 1 to V (default: the first ones), or off"},
      [&options](const std::string& text) {
        options.has_slices = text != "off";
        options.strategy.slices = text == "off" ? 0 : number_within(text, 1, kMostSlices);
      });
  parser.one(
      {"--replicas", "R", "Keep each parameter on R servers, and outlast their loss (default 1)"},
      set_number(options.strategy.replicas, 1, most_processes_of_a_role()));
  parser.one({"--failover-after", "SECONDS",
              "Go on without a process that is silent this long (default 3)"},
             set_number(options.strategy.failover_seconds, 0.5, 1e9));
  add_recovery_options(parser, flags.recovery);
  add_timeout(parser, options.strategy.timeout_seconds);
}

void add_live_options(OptionParser& parser, job::TrainOptions& options) {
  parser.section("Live scores (see flotilla serve)");
  parser.flag("--follow", "Keep training on each new file of the folder --data, until stopped",
              options.follow);
  parser.one(
      {"--settle", "SECONDS",
       "How long such a file must stay as it is (default 1, or 60 if writers cannot be seen)"},
      set_number(options.settle, 0.0, 1e9));
  parser.one({"--publish-every", "SECONDS",
              "Publish the model in DIR/published/ this often (default 10 with --follow)"},
             set_number(options.publish_every, 0.01, 1e9));
}

void add_output_options(OptionParser& parser, TrainFlags& flags) {
  job::TrainOptions& options = flags.job;
  parser.section("Output");
  parser.one({"--output", "DIR", "For model/, summary.json, report.html and more"},
             set_text(options.output));
  parser.flag("--overwrite", "Replace the job that DIR holds", options.overwrite);
  parser.flag("--profile",
              "Print where a step's time goes, and write Chrome traces to DIR/profile/",
              options.profile);
  parser.flag("--print-programs",
              "Print the trainer's and each server's programs, and do not train",
              flags.print_programs);
  parser.section("");
  parser.flag("--output-is-claimed", "", options.output_is_claimed);
}

std::vector<int64_t> layer_sizes(const std::vector<std::string>& texts) try {
  std::vector<int64_t> sizes(texts.size());
  for (size_t i = 0; i < texts.size(); ++i)
    sizes[i] = number_within<int64_t>(texts[i], 1, kWidestLayer);
  return sizes;
} catch (const Error& error) {
  fail_usage("--hidden: {}", error.what());
}

}  // namespace

std::optional<TrainFlags> parse_train_flags(OptionParser& parser,
                                            const std::vector<std::string>& arguments) {
  TrainFlags flags;
  job::TrainOptions& options = flags.job;
  std::vector<std::string> hidden;
  parser.allow_config_file();
  add_log_level(parser);
  add_data_options(parser, options);
  add_model_options(parser, options, hidden);
  add_training_options(parser, options);
  add_cluster_options(parser, flags);
  add_failure_options(parser, flags);
  add_live_options(parser, options);
  add_output_options(parser, flags);
  if (!parser.parse(arguments)) return std::nullopt;
  if (!has_role_from_environment() && !flags.has_mpi_roles)
    complete_cluster_flags(parser, flags.cluster);
  if (!options.init_from.empty()) {
    // The earlier job's options take the place of the defaults.
    options = job::options_to_continue(options.init_from);
    parser.reapply();
  }
  if (!hidden.empty()) options.model.hidden = layer_sizes(hidden);
  options.eval_data.pipe_command = options.data.pipe_command;
  // A GPU may have no room for a second slice, so its job has slices only if it asks for them.
  if (!options.has_slices && !options.uses_gpu) options.has_slices = true;
  options.gpus = flags.cluster.gpus;
  options.grace = flags.recovery.grace_seconds;
  return flags;
}

}  // namespace flotilla::cli

// Refuses options that are missing, out of range or at odds with each other.
#include "flotilla/fleet/job/train/checks.h"

#include <algorithm>
#include <cmath>

#include "flotilla/fleet/job/train/identity.h"
#include "flotilla/fleet/job/train/settings.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/models/ready_model.h"

namespace flotilla::job {
namespace {

void require_option(bool holds, const char* complaint) {
  if (!holds) fail(ErrorCode::kConfiguration, "{}; see flotilla train --help", complaint);
}

void require_choice(const char* option, const std::string& value,
                    const std::vector<std::string>& choices) {
  if (std::ranges::count(choices, value) != 0) return;
  fail(ErrorCode::kConfiguration, "{}: {} is not one of {}", option, quote(value), join(choices));
}

void require_at_least(const char* option, double value, double least) {
  if (std::isfinite(value) && value >= least) return;
  fail(ErrorCode::kConfiguration, "{} is {}; it must be at least {}", option, value, least);
}

void check_values(const TrainOptions& options) {
  const TrainChoices choices = train_choices();
  require_choice("--format", options.schema.format, choices.formats);
  require_choice("--model", options.model.name, choices.models);
  require_choice("--optimizer", options.optimizer, choices.optimizers);
  require_at_least("--max-bad-rows", options.max_bad_rows, 0);
  require_at_least("--embedding-dim", embedding_dim_of(options.model), 1);
  for (const int64_t size : options.model.hidden) require_at_least("--hidden", size, 1);
  require_at_least("--min-count", options.model.min_count.value_or(0), 0);
  require_at_least("--max-rows", options.model.max_rows, 0);
  require_at_least("--shrink-after", options.shrink_after.value_or(1), 1);
  require_at_least("--learning-rate", options.learning_rate.value_or(0), 0);
  require_at_least("--warmup-steps", options.warmup_steps.value_or(0), 0);
  require_at_least("--initial-accumulator", options.initial_accumulator.value_or(0), 0);
  require_at_least("--l2", options.l2, 0);
  require_at_least("--batch-size", options.batch_size.value_or(1), 1);
  require_at_least("--epochs", options.epochs.value_or(1), 1);
  const double holdout = options.holdout.value_or(0);
  require_option(holdout >= 0 && holdout <= 0.5, "--holdout must be from 0 to 0.5");
  require_option(options.negative_rate > 0 && options.negative_rate <= 1,
                 "--negative-rate must be above 0 and at most 1");
  require_at_least("--shuffle-buffer", options.shuffle_buffer.value_or(1), 1);
  require_at_least("--threads", options.threads, 0);
}

void check_combinations(const TrainOptions& options) {
  const bool is_float32 = options.schema.dtype == kFloat32;
  require_option(!options.keep_best || !options.eval_data.paths.empty(),
                 "--keep-best needs --eval-data");
  require_option(!options.keep_best || options.holdout.value_or(0) == 0,
                 "--keep-best chooses by --eval-data, so it excludes --holdout");
  const bool is_logistic = options.schema.loss == Loss::kLogistic;
  require_option(options.negative_rate == 1 || is_logistic,
                 "--negative-rate is only for the logistic loss");
  require_option(options.group.empty() || (is_logistic && !options.eval_data.paths.empty()),
                 "--group needs --eval-data and the logistic loss");
  require_option(options.group.empty() || !options.data_sharded,
                 "--group cannot be used with --data-sharded; give it to evaluate");
  require_option(options.buckets != true || parts_of(options.model.name).linear,
                 "--buckets is only for a model that has a linear part");
  require_option(
      options.strategy.slices == 0 || !options.data_sharded,
      "--slices needs trainers that all see the same files, so it excludes --data-sharded");
  require_option(!options.no_checkpoints || options.checkpoint_every == 0,
                 "--checkpoint-every and --no-checkpoints exclude each other");
  require_option(options.precision != Precision::kTf32 || (options.uses_gpu && is_float32),
                 "--precision tf32 is only for --device cuda with --dtype float32");
  require_option(!options.uses_gpu || options.threads <= 1, "--threads is only for --device cpu");
  require_option(options.uses_gpu || options.gpus.empty(), "--gpus needs --device cuda");
  require_option(options.precision == Precision::kFull || is_float32,
                 "--precision bf16 is only for --dtype float32");
  require_option(options.schema.slots_file.empty() || options.schema.format == "multislot",
                 "--slots is only for --format multislot");
}

void check_live_options(const TrainOptions& options) {
  require_at_least("--publish-every", options.publish_every.value_or(1), 0.01);
  require_at_least("--settle", options.settle.value_or(0), 0);
  require_option(!options.no_checkpoints || !publishes(options),
                 "--follow and --publish-every need checkpoints, so they exclude --no-checkpoints");
  require_option(options.follow || !options.settle, "--settle needs --follow");
  if (!options.follow) return;
  require_option(
      options.epochs.value_or(1) == 1 && options.holdout.value_or(0) == 0 && !options.keep_best,
      "--follow trains once on every row, so it excludes --epochs, --holdout and "
      "--keep-best");
  require_option(!options.data_sharded && options.group.empty(),
                 "--follow excludes --data-sharded and --group");
}

void require_format_and_model(const TrainOptions& options) {
  require_option(
      !options.schema.format.empty(),
      options.follow
          ? "--format is required, unless the folder already has files whose names say it"
          : "--format is required, unless the files' names say it");
  require_option(!options.model.name.empty(), "--model is required");
}

// The logs and the model in such an output folder would be read as data.
void refuse_output_among_data(const TrainOptions& options) {
  const std::filesystem::path output =
      std::filesystem::weakly_canonical(std::filesystem::absolute(options.output));
  for (const std::vector<std::string>& paths : {options.data.paths, options.eval_data.paths}) {
    for (const std::string& path : paths) {
      if (has_no_file(path) || !std::filesystem::is_directory(path)) continue;
      const std::string first =
          *output.lexically_relative(std::filesystem::canonical(path)).begin();
      if (first != "." && (first.starts_with('.') || first.starts_with('_'))) continue;
      fail(ErrorCode::kConfiguration, "--output is inside the data folder {}; put it elsewhere",
           quote(path));
    }
  }
}

}  // namespace

void check_settings(const TrainOptions& options) {
  require_format_and_model(options);
  check_values(options);
  check_combinations(options);
  check_live_options(options);
  if (continues_a_job(options)) expect_same_model(options);
}

void check_options(const TrainOptions& options) {
  require_option(!options.data.paths.empty(), "--data is required");
  require_option(!options.follow || (options.data.paths.size() == 1 &&
                                     std::filesystem::is_directory(options.data.paths.front())),
                 "with --follow, --data must be one folder, which exists");
  const TrainOptions whole = with_format(options);
  require_format_and_model(whole);
  require_option(!whole.output.empty(), "--output is required");
  check_settings(whole);
  refuse_output_among_data(whole);
}

}  // namespace flotilla::job

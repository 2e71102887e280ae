#include "flotilla/deploy/commands/train_job.h"

#include "flotilla/deploy/commands/commands.h"
#include "flotilla/runtime/fail.h"
#include "flotilla/runtime/shape.h"

namespace flotilla {
namespace {

double learning_rate_for(const TrainOptions& options) {
  if (options.learning_rate) return *options.learning_rate;
  if (options.optimizer == "sgd") return SGDOptions().learning_rate;
  return options.optimizer == "adam" ? AdamOptions().learning_rate : AdagradOptions().learning_rate;
}

}  // namespace

Optimizer optimizer_for(const TrainOptions& options) {
  const double rate = learning_rate_for(options);
  if (options.optimizer == "sgd") return SGD({.learning_rate = rate});
  if (options.optimizer == "adam") return Adam({.learning_rate = rate});
  return Adagrad({.learning_rate = rate});
}

void report_finished_job(const TrainOptions& options, const OutputFolder& output, Json summary) {
  if (!options.eval_data.empty() && !options.data_sharded) {
    summary["eval"] = metrics_of({output.model_path(), options.eval_data});
    output.record_summary(summary);
  }
  print_result(json_text(summary));
}

Json job_identity(const TrainOptions& options, uint64_t data_fingerprint) {
  Json job = {
      {"model", options.model.name},      {"dtype", dtype_name(options.model.dtype)},
      {"format", options.format},         {"data", fmt::format("{:016x}", data_fingerprint)},
      {"optimizer", options.optimizer},   {"learning_rate", learning_rate_for(options)},
      {"batch_size", options.batch_size}, {"seed", options.seed},
      {"shuffle", !options.no_shuffle},   {"epochs", options.epochs}};
  if (options.model.name != "lr") {
    job["embedding_dim"] = options.model.embedding_dim;
    job["hidden"] = options.model.hidden;
  }
  return job;
}

}  // namespace flotilla

#include "flotilla/fleet/job/train/advice.h"

#include "flotilla/fleet/job/train/settings.h"
#include "flotilla/pserver/monitoring/metrics_page.h"
#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/cpu/cpu_device.h"
#include "flotilla/runtime/device/accelerator.h"
#include "flotilla/trainer/data/schema/schema.h"
#include "flotilla/trainer/models/ready_model.h"

namespace flotilla::job {
namespace {

void warn_of_foreign_ids(const TrainOptions& options, const Schema& schema) {
  if (options.init_from.empty() || continues_a_job(options) ||
      std::ranges::none_of(schema.columns(), holds_categories))
    return;
  log(LogLevel::kWarning,
      "categories are hashed to other ids than Paddle's tables have; to use those rows, give the "
      "ids themselves, as multislot, slot or libsvm text");
}

void warn_of_idle_options(const TrainOptions& options) {
  const auto warn_if = [](bool is_idle, const char* option, const char* needs) {
    if (is_idle) log(LogLevel::kWarning, "{} has no effect without {}", option, needs);
  };
  const TrainOptions usual;
  const DistributedStrategy& strategy = options.strategy;
  const ModelParts parts = parts_of(options.model.name);
  warn_if(strategy.mode != Mode::kSsp && strategy.staleness != usual.strategy.staleness,
          "--staleness", "--mode ssp");
  warn_if(strategy.mode != Mode::kGeo && strategy.geo_steps != usual.strategy.geo_steps,
          "--geo-steps", "--mode geo");
  warn_if(strategy.mode != Mode::kAsync && strategy.merge_steps != usual.strategy.merge_steps,
          "--merge-steps", "--mode async");
  warn_if(!parts.deep && options.model.hidden != usual.model.hidden, "--hidden", "a deep model");
  warn_if(!parts.has_embeddings() && options.model.embedding_dim, "--embedding-dim",
          "a model that has embeddings");
  warn_if(options.optimizer != "adagrad" && options.initial_accumulator, "--initial-accumulator",
          "--optimizer adagrad");
  for (const Place& place : places_for(options)) {
    warn_if(options.precision != Precision::kFull &&
                !Accelerator::at(place)->driver().multiplies_bfloat16(),
            "--precision", "a GPU of compute capability 8.0 or later");
  }
  warn_if(options.precision == Precision::kBfloat16 && !options.uses_gpu &&
              !CpuDevice::multiplies_bfloat16(),
          "--precision bf16", "a processor that has bfloat16 instructions");
}

}  // namespace

void warn_of_odd_options(const TrainOptions& options, const DataSchema& schema) {
  warn_of_foreign_ids(options, SchemaAccess::of(schema));
  warn_of_idle_options(options);
}

void advise_on_cluster(const TrainOptions& options, const TrainingPlan& plan, const Fleet& fleet) {
  const DistributedStrategy& strategy = options.strategy;
  if (strategy.slices != 0 && strategy.slices == plan.saved_slices() &&
      strategy.slices != plan.trainers()) {
    log(LogLevel::kInfo, "the job keeps its {} {}, and so its results; --slices changes that",
        strategy.slices, strategy.slices == 1 ? "slice" : "slices");
  }
  if (fleet.server_num() != 0) return;
  if (strategy.mode != Mode::kSync && strategy.slices <= 1)
    log(LogLevel::kWarning, "--mode has no effect without servers; see --server-num");
  if (strategy.replicas != 1)
    log(LogLevel::kWarning, "--replicas has no effect without servers; see --server-num");
  if (environment(kMetricsPortVariable))
    log(LogLevel::kWarning, "only servers offer metrics; see --server-num");
}

}  // namespace flotilla::job

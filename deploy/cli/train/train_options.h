#pragma once

#include <optional>
#include <string>
#include <vector>

#include "flotilla/deploy/launcher/launch_options.h"
#include "flotilla/fleet/strategy.h"
#include "flotilla/pserver/checkpoint/options.h"
#include "flotilla/runtime/place.h"
#include "flotilla/trainer/models/ready_model.h"

namespace flotilla {

// In the order of Loss.
inline std::vector<std::string> loss_names() { return {"logistic", "squared", "softmax"}; }

struct TrainOptions {
  DataFiles data;
  DataFiles eval_data;
  int64_t max_bad_rows = 0;
  SchemaOptions schema{.format = ""};
  ModelOptions model;
  std::optional<int64_t> shrink_after;

  std::string optimizer = "adagrad";
  std::optional<double> learning_rate;  // By default the optimizer's own.
  std::optional<int64_t> warmup_steps;
  std::optional<double> initial_accumulator;
  double l2 = 0;
  int64_t batch_size = 256;
  int64_t epochs = 1;
  uint64_t seed = 0;
  std::optional<int64_t> shuffle_buffer;
  std::string init_from;
  bool init_is_paddles = false;  // Then it gives parameters, and no schema or options.

  ClusterOptions cluster;
  std::string role_maker = "paddle-cloud";
  int threads = 0;  // By default CPU_NUM, or 1.
  bool uses_gpu = false;
  Precision precision = Precision::kFull;
  DistributedStrategy strategy;
  RecoveryOptions recovery;
  CheckpointOptions checkpoints;  // Only its intervals and `keep`.
  std::string output;

  bool data_sharded = false;
  bool no_shuffle = false;
  bool keep_best = false;
  bool no_checkpoints = false;
  bool profile = false;
  bool print_programs = false;
  bool overwrite = false;
  bool output_is_claimed = false;  // By the launcher that started this process.
};

}  // namespace flotilla

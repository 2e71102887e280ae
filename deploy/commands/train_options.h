#pragma once

#include <optional>
#include <string>
#include <vector>

#include "flotilla/trainer/models/click_model.h"

namespace flotilla {

struct TrainOptions {
  std::vector<std::string> data;
  std::vector<std::string> eval_data;
  std::string format;
  bool data_sharded = false;
  ModelOptions model;

  std::string optimizer = "adagrad";
  std::optional<double> learning_rate;  // By default the optimizer's own.
  int64_t batch_size = 256;
  int64_t epochs = 1;
  uint64_t seed = 0;
  bool no_shuffle = false;

  std::optional<int> server_num;
  std::optional<int> worker_num;
  double timeout_seconds = 120;

  std::string output;
  bool overwrite = false;
  bool output_is_claimed = false;  // By the launcher that started this process.
};

}  // namespace flotilla
